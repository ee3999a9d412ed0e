"""GradientTape, ops.grad and ops.custom_gradient, against derivatives worked out by hand."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers, ops
from crosstrain._keras.gradients import custom_gradient, grad
from keras_api.small_models import noisy_convnet, numbers
from keras_api.twins import assert_all_close

X = numbers(3, 2)


def test_only_what_is_watched_and_recorded_has_a_gradient():
    w, frozen = keras.Variable(2.0), keras.Variable(3.0, trainable=False)
    x, unwatched, before = ops.ones(()) * 5, ops.convert_to_tensor(X), w * w
    with keras.GradientTape(persistent=True) as tape:
        tape.watch(x)
        with tape.stop_recording():
            paused = w * w
        inside = w * x
        y = inside**2 + (before + paused) * w + frozen * ops.sum(unwatched)
    found = tape.gradient(y, {"w": w, "x": x, "inside": inside, "others": [frozen, unwatched]})
    assert [float(found[key]) for key in ("w", "x", "inside")] == [108, 40, 20]
    assert found["others"] == [None, None]
    assert float(tape.gradient([y, inside], w, [None, 10.0])) == 158
    assert float(tape.gradient(y, frozen, unconnected_gradients="zero")) == 0


def test_a_loop_on_arrays_trains_as_fit_does():
    images, numbers_ = numbers(4, 8, 8, 2), np.array([0, 1, 2, 0])
    fitted, looped = noisy_convnet(), noisy_convnet()
    for _ in range(3):
        with keras.GradientTape() as tape:
            loss = looped.compute_loss(y=numbers_, y_pred=looped(images, training=True))
        weights = looped.trainable_weights
        looped.optimizer.apply(tape.gradient(loss, weights), weights)
        assert float(loss) == pytest.approx(fitted.train_on_batch(images, numbers_)[0], 1e-5)
    assert_all_close(looped.get_weights(), fitted.get_weights(), 1e-4)


def test_an_input_can_be_improved_for_many_steps():
    x, layer = ops.zeros((1, 2)), layers.Rescaling(2.0)
    for _ in range(40):
        with keras.GradientTape() as tape:
            tape.watch(x)
            loss = ops.sum((layer(x) - 1) ** 2)
        x = x - 0.01 * tape.gradient(loss, x)
        loss.numpy()
    assert_all_close(x.numpy(), np.full((1, 2), 0.5 * (1 - 0.92**40)))


def test_a_metric_can_be_read_inside_the_block():
    mean = keras.metrics.Mean()
    with keras.GradientTape():
        assert [float(mean(value)) for value in (1.0, 3.0)] == [1, 2]
    assert float(mean.result()) == 2


def test_misuse_is_explained():
    w = keras.Variable(1.0)
    with keras.GradientTape() as tape:
        y = w * w
        with pytest.raises(TypeError, match="convert_to_tensor"):
            tape.watch(X)
    tape.gradient(y, w)
    with pytest.raises(RuntimeError, match="persistent=True"):
        tape.gradient(y, w)


def test_grad_takes_nests_repeats_and_itself():
    x = ops.convert_to_tensor(X)
    found = grad(lambda a, b, c: a["x"] * b**2, (0, 1, 2))({"x": x}, x, 1.0)
    assert_all_close(found, ({"x": X**2}, 2 * X**2, 0.0))
    assert_all_close(grad(grad(ops.sin))(X), -np.sin(X))


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, h: (g * h, None),
        lambda both: (both[0] * both[1], None),
        lambda *args, upstream: (upstream[0] * upstream[1], None),
    ],
)
def test_a_custom_gradient_sees_all_results_at_once(rule):
    pair = custom_gradient(lambda x, factor: ((x * factor, x + 1), rule))
    assert_all_close(pair(X, 2), (2 * X, X + 1))
    assert_all_close(grad(lambda x: 3 * pair(x, 2)[0])(X), np.zeros_like(X))

    def mixed(x):
        first, second = pair(x, 2)
        return 3 * first + 5 * second

    assert_all_close(grad(mixed)(X), np.full_like(X, 15))


def test_a_custom_gradient_does_not_lose_a_variable():
    w = keras.Variable(2.0)
    careful = custom_gradient(lambda x: (x * w, lambda g, variables: (g, [7 * ops.sum(g)])))
    careless = custom_gradient(lambda x: (x * w, lambda g: g))
    assert float(grad(lambda _: careful(X))(w)) == 42
    with pytest.raises(TypeError, match="would get no gradient"):
        grad(lambda _: careless(X))(w)
    with pytest.raises(ValueError, match=r"shapes \[\(3, 2\)\], got \[\(\)\]"):
        grad(custom_gradient(lambda x: (x, ops.sum)))(X)

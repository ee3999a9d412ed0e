import numpy as np
import pytest

import crosstrain
from crosstrain import distillation, layers
from keras_api.twins import assert_all_close, twins

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((8, 4)).astype(np.float32), RANDOM.integers(0, 3, 8)


def distiller(keras):
    teacher, student = (
        keras.Sequential(
            [keras.Input((4,)), keras.layers.Dense(5, "tanh", name="mid"), keras.layers.Dense(3)]
        )
        for _ in range(2)
    )
    terms = [
        keras.distillation.LogitsDistillation(2.0, keras.losses.KLDivergence()),
        keras.distillation.FeatureDistillation("mse", "mid", "mid"),
    ]
    model = keras.distillation.Distiller(teacher, student, terms, [1.0, 0.5], 0.25)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(0.5), loss)
    return model


def test_training_matches_keras():
    ours, theirs = twins(distiller)
    before = ours.teacher.get_weights()
    logs = [model.fit(X, Y, epochs=2, verbose=0).history for model in (ours, theirs)]
    assert_all_close(*logs)
    assert_all_close(ours.student.get_weights(), theirs.student.get_weights())
    assert_all_close(ours.teacher.get_weights(), before, tolerance=0)


def test_it_resumes_from_a_file(tmp_path):
    model = distiller(crosstrain)
    model.fit(X, Y, verbose=0)
    model.save(tmp_path / "both.safetensors")
    loaded = crosstrain.models.load_model(tmp_path / "both.safetensors")
    assert loaded.train_on_batch(X, Y) == model.train_on_batch(X, Y)


def test_mistakes_are_explained():
    teacher, student = (crosstrain.Sequential([layers.Dense(1, name="a")]) for _ in range(2))
    with pytest.raises(ValueError, match="start with an Input"):
        distillation.Distiller(teacher, student, distillation.FeatureDistillation("mse", "a"))
    with pytest.raises(TypeError, match="such as LogitsDistillation"):
        distillation.Distiller(teacher, student, "mse")

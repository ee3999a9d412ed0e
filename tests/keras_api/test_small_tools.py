"""`tree`, `config`, `backend`, the registry, and callbacks outside `fit`."""

import collections
import http.server
import json
import logging
import threading

import numpy as np
import pytest

import crosstrain
from crosstrain import backend, callbacks, config, layers, saving, tree

Pair = collections.namedtuple("Pair", "y x")
NEST = {"b": [1, Pair(2, None)], "a": collections.OrderedDict(z=3, c=collections.deque([4]))}
X = np.ones((4, 2), "f")


def compiled():
    model = crosstrain.Sequential([crosstrain.Input((2,)), layers.Dense(2)])
    model.compile("sgd", "mse")
    return model


@pytest.mark.parametrize(
    "use",
    [
        lambda t: t.flatten(NEST),
        lambda t: t.flatten_with_path(NEST),
        lambda t: t.pack_sequence_as(NEST, range(5)),
        lambda t: t.map_structure(lambda a, b: a + b, NEST, NEST, none_is_leaf=False),
        lambda t: t.map_structure_up_to([0, 0], len, [[1], (2, 3)]),
        lambda t: t.map_shape_structure(len, {"a": [(None, 2), (3,)]}),
        lambda t: t.lists_to_tuples(NEST),
        lambda t: t.traverse(lambda x: t.MAP_TO_NONE if isinstance(x, list) else None, NEST),
        lambda t: t.assert_same_paths([1, (2,)], (3, [4])),
    ],
)
def test_tree_does_what_keras_does(use):
    assert use(tree) == use(pytest.importorskip("keras").tree)


@pytest.mark.parametrize("other", [[1, 2], (1, [2]), [1, [2, 3]], [[1], [2]]])
def test_structures_that_differ_are_refused(other):
    with pytest.raises(ValueError, match="Expected a structure like"):
        tree.assert_same_structure([1, [2]], other)


@pytest.mark.parametrize(
    "dtypes",
    [("uint8", int), ("int32", float), ("bool", int), ("float16", "bfloat16"), ("float16", float)],
)
def test_result_type_is_that_of_keras(dtypes):
    assert backend.result_type(*dtypes) == pytest.importorskip("keras").backend.result_type(*dtypes)


def test_the_registry_can_be_read_and_changed(monkeypatch):
    monkeypatch.setitem(saving.get_custom_objects(), "twice", twice := lambda x: 2 * x)
    assert layers.Activation("twice")(X).numpy().max() == 2
    assert saving.get_registered_object(saving.get_registered_name(twice)) is twice


def test_progress_can_go_to_the_log(caplog, capsys):
    config.disable_interactive_logging()
    try:
        with caplog.at_level(logging.INFO, "crosstrain"):
            compiled().evaluate(X, X)
    finally:
        config.enable_interactive_logging()
    assert "loss" in caplog.text and not capsys.readouterr().out


def test_a_loop_of_ones_own_stops_early(capsys):
    model, stopper = compiled(), callbacks.EarlyStopping("loss", restore_best_weights=True)
    hooks = callbacks.CallbackList([stopper], True, True, model, epochs=9, steps=1)
    hooks.on_train_begin()
    for epoch, loss in enumerate([3.0, 1.0, 2.0]):
        hooks.on_epoch_begin(epoch)
        model.weights[1].assign([epoch] * 2)
        hooks.on_train_batch_end(0, {"loss": loss})
        hooks.on_epoch_end(epoch, logs={"loss": loss})
    hooks.on_train_end()
    assert model.stop_training and model.weights[1].numpy()[0] == 1
    assert model.history.history == {"loss": [3, 1, 2]}
    assert "Epoch 3/9" in (out := capsys.readouterr().out) and out.count("loss: ") == 3


def test_terminate_on_nan_can_raise():
    with pytest.raises(RuntimeError, match="epoch 1"):
        compiled().fit(X, X * np.inf, callbacks=[callbacks.TerminateOnNaN(raise_error=True)])


def test_the_remote_monitor_posts_and_survives_a_refusal(monkeypatch):
    bodies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(200 if len(bodies) == 1 else 500)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "*")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monitor = callbacks.RemoteMonitor(
            f"http://127.0.0.1:{server.server_port}", send_as_json=True
        )
        with pytest.warns(UserWarning, match="could not post.*500"):
            history = compiled().fit(X, X, epochs=2, verbose=0, callbacks=[monitor]).history
        server.shutdown()
    assert bodies == [dict(epoch=i, loss=x) for i, x in enumerate(history["loss"])]

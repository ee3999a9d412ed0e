"""A layer of your own: it has weights, adds a loss, acts on `training`, and survives saving."""

import argparse
import tempfile
from pathlib import Path

import crosstrain as keras
from crosstrain import layers, ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=5)
options = parser.parse_args()


@keras.saving.register_keras_serializable()
class Mixture(layers.Layer):
    """Several dense layers, blended by a gate that each sample sets for itself."""

    def __init__(self, units, experts=4, **kwargs):
        super().__init__(**kwargs)
        self.units, self.experts = units, experts
        self.gate = layers.Dense(experts)
        self.seeds = keras.random.SeedGenerator()

    def build(self, input_shape):
        shape = (input_shape[-1], self.experts, self.units)
        self.kernel = self.add_weight(shape, "random_normal", name="kernel")

    def call(self, inputs, training=False):
        scores = self.gate(inputs)
        if training:
            scores += keras.random.normal(ops.shape(scores), seed=self.seeds)
        shares = ops.softmax(scores)
        # The penalty is least when the experts share the batch evenly.
        self.add_loss(0.1 * ops.sum(ops.mean(shares, axis=0) ** 2))
        answers = ops.relu(ops.einsum("bi,ieu->beu", inputs, self.kernel))
        return ops.sum(answers * shares[:, :, None], axis=1)


(x_train, y_train), (x_test, y_test) = keras.datasets.mnist.load_data()

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((28, 28)),
        layers.Rescaling(1 / 255),
        layers.Flatten(),
        Mixture(64),
        layers.Dense(10, activation="softmax"),
    ]
)
model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(x_train, y_train, epochs=options.epochs)

with tempfile.TemporaryDirectory() as folder:
    model.save(Path(folder) / "mixture.crosstrain")
    loaded = keras.models.load_model(Path(folder) / "mixture.crosstrain")

loss, accuracy = loaded.evaluate(x_test, y_test, verbose=0)
print(f"Test accuracy: {accuracy:.2%}")

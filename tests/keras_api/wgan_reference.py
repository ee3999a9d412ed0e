"""A WGAN-GP's step, which runs on crosstrain and on Keras with TensorFlow.

As a script, with TensorFlow installed, it records the latter's results in fixtures/wgan.npz.
"""

from pathlib import Path

import numpy as np

FIXTURE = Path(__file__).with_name("fixtures") / "wgan.npz"


def trained(keras, tape_class):
    """The history and the weights after two epochs. The noise is in the data, so both share it."""
    layers, ops = keras.layers, keras.ops

    class Wgan(keras.Model):
        def __init__(self):
            super().__init__()
            self.generator = keras.Sequential(
                [
                    keras.Input((5,)),
                    layers.Dense(64, use_bias=False),
                    layers.BatchNormalization(),
                    layers.Reshape((4, 4, 4)),
                    layers.Conv2DTranspose(1, 3, 2, "same", activation="tanh"),
                ]
            )
            self.critic = keras.Sequential(
                [
                    keras.Input((8, 8, 1)),
                    layers.Conv2D(4, 3, padding="same"),
                    layers.LayerNormalization(),
                    layers.LeakyReLU(0.2),
                    layers.AveragePooling2D(2),
                    layers.Conv2D(3, 3, 2, activation="tanh"),
                    layers.Flatten(),
                    layers.Dense(1, use_bias=False),
                ]
            )
            self.critic_optimizer = keras.optimizers.Adam(2e-3, 0.5, 0.9)
            self.generator_optimizer = keras.optimizers.RMSprop(1e-3)
            self.penalty = keras.metrics.Mean(name="penalty")

        def train_step(self, data):
            real, noise, share = data[0]
            for _ in range(2):
                with tape_class() as tape:
                    fake = self.generator(noise, training=True)
                    between = real + share * (fake - real)
                    with tape_class() as inner:
                        inner.watch(between)
                        scores = self.critic(between, training=True)
                    norms = ops.sqrt(ops.sum(inner.gradient(scores, between) ** 2, (1, 2, 3)))
                    penalty = ops.mean((norms - 1) ** 2)
                    loss = ops.mean(self.critic(fake)) - ops.mean(self.critic(real)) + 10 * penalty
                weights = self.critic.trainable_variables
                self.critic_optimizer.apply(tape.gradient(loss, weights), weights)
            with tape_class() as tape:
                fooled = -ops.mean(self.critic(self.generator(noise, training=True)))
            weights = self.generator.trainable_variables
            self.generator_optimizer.apply(tape.gradient(fooled, weights), weights)
            self.penalty.update_state(penalty)
            return {"critic": loss, "generator": fooled, "penalty": self.penalty.result()}

    random, model = np.random.default_rng(0), Wgan()
    for weight in (*model.generator.trainable_weights, *model.critic.trainable_weights):
        weight.assign(random.normal(0, 0.4, weight.shape))
    data = (
        random.normal(size=(18, 8, 8, 1)),
        random.normal(size=(18, 5)),
        random.random((18, 1, 1, 1)),
    )
    model.compile()
    x = [array.astype("float32") for array in data]
    history = model.fit(x, batch_size=6, epochs=2, shuffle=False, verbose=0).history
    figures = [np.array(history[name]) for name in ("critic", "generator", "penalty")]
    return [*figures, *model.generator.get_weights(), *model.critic.get_weights()]


if __name__ == "__main__":
    import keras
    import tensorflow

    np.savez(FIXTURE, *trained(keras, tensorflow.GradientTape))

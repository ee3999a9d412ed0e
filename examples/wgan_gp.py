"""Draws digits with a Wasserstein GAN and a gradient penalty (Gulrajani et al., 2017).

Its train_step has two optimizers and a second-order gradient, and runs as one plan.
"""

import argparse

import numpy as np

import crosstrain as keras
from crosstrain import layers, ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--width", type=int, default=32, help="channels in the outer layers")
parser.add_argument("--samples", type=int, help="train on only so many images")
parser.add_argument("--output", default="digits.png")
options = parser.parse_args()

LATENT, CRITIC_STEPS, PENALTY_WEIGHT = 64, 3, 10.0


class Wgan(keras.Model):
    def __init__(self, width):
        super().__init__()
        self.generator = keras.Sequential(
            [
                keras.Input((LATENT,)),
                layers.Dense(7 * 7 * 2 * width, activation="relu"),
                layers.Reshape((7, 7, 2 * width)),
                layers.Conv2DTranspose(width, 4, 2, "same", activation="relu"),
                layers.Conv2DTranspose(1, 4, 2, "same", activation="tanh"),
            ]
        )
        self.critic = keras.Sequential(
            [
                keras.Input((28, 28, 1)),
                layers.Conv2D(width, 4, 2, "same", activation="leaky_relu"),
                layers.Conv2D(2 * width, 4, 2, "same", activation="leaky_relu"),
                layers.Flatten(),
                layers.Dense(1, use_bias=False),
            ]
        )
        self.generator_optimizer = keras.optimizers.Adam(5e-4, 0.5, 0.9)
        self.critic_optimizer = keras.optimizers.Adam(5e-4, 0.5, 0.9)
        self.seeds = keras.random.SeedGenerator(1)
        self.distance = keras.metrics.Mean(name="distance")
        self.penalty = keras.metrics.Mean(name="penalty")

    def draw(self, count):
        return self.generator(keras.random.normal((count, LATENT), seed=self.seeds))

    def gradient_penalty(self, real, fake):
        """Keeps the critic's slope near 1, between the real images and the fake ones."""
        share = keras.random.uniform((ops.shape(real)[0], 1, 1, 1), seed=self.seeds)
        between = real + share * (fake - real)
        with keras.GradientTape() as tape:
            tape.watch(between)
            scores = self.critic(between)
        slopes = ops.sqrt(ops.sum(tape.gradient(scores, between) ** 2, axis=(1, 2, 3)) + 1e-12)
        return ops.mean((slopes - 1) ** 2)

    def train_step(self, real):
        count = ops.shape(real)[0]
        for _ in range(CRITIC_STEPS):
            fake = self.draw(count)
            with keras.GradientTape() as tape:
                distance = ops.mean(self.critic(real)) - ops.mean(self.critic(fake))
                penalty = self.gradient_penalty(real, fake)
                loss = PENALTY_WEIGHT * penalty - distance
            weights = self.critic.trainable_weights
            self.critic_optimizer.apply(tape.gradient(loss, weights), weights)

        with keras.GradientTape() as tape:
            loss = -ops.mean(self.critic(self.draw(count)))
        weights = self.generator.trainable_weights
        self.generator_optimizer.apply(tape.gradient(loss, weights), weights)

        self.distance.update_state(distance)
        self.penalty.update_state(penalty)
        return {"distance": self.distance.result(), "penalty": self.penalty.result()}


(digits, _), _ = keras.datasets.mnist.load_data()
images = digits[: options.samples, ..., None].astype("float32") / 127.5 - 1

keras.utils.set_random_seed(0)
model = Wgan(options.width)
model.compile()
model.fit(images, batch_size=options.batch_size, epochs=options.epochs)

drawn = model.draw(64).numpy()
keras.utils.save_img(options.output, np.vstack([np.hstack(row) for row in np.split(drawn, 8)]))
print(f"Wrote {options.output}")

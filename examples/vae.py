"""A variational autoencoder of MNIST's digits (Kingma and Welling, 2014), with its own steps."""

import argparse

import numpy as np

import crosstrain as keras
from crosstrain import layers, ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--latent", type=int, default=8, help="numbers in a digit's code")
parser.add_argument("--output", default="digits.png")
options = parser.parse_args()


class Vae(keras.Model):
    def __init__(self, latent):
        super().__init__()
        self.encoder = keras.Sequential([layers.Dense(256, "relu"), layers.Dense(2 * latent)])
        self.decoder = keras.Sequential([layers.Dense(256, "relu"), layers.Dense(784)])
        self.seeds = keras.random.SeedGenerator(1)
        self.trackers = [keras.metrics.Mean(name=name) for name in ("loss", "kl")]

    def call(self, pixels):
        """The logits of a reconstruction, and how far its code's distribution is from the prior."""
        mean, log_variance = ops.split(self.encoder(pixels), 2, axis=-1)
        noise = keras.random.normal(mean.shape, seed=self.seeds)
        kl = ops.sum(mean**2 + ops.exp(log_variance) - log_variance - 1, axis=-1) / 2
        return self.decoder(mean + ops.exp(log_variance / 2) * noise), kl

    def tracked_loss(self, pixels):
        logits, kl = self(pixels)
        losses = ops.sum(ops.binary_crossentropy(pixels, logits, from_logits=True), axis=-1) + kl
        for tracker, values in zip(self.trackers, (losses, kl), strict=True):
            tracker.update_state(values)
        return ops.mean(losses)

    def train_step(self, pixels):
        with keras.GradientTape() as tape:
            loss = self.tracked_loss(pixels)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {tracker.name: tracker.result() for tracker in self.trackers}

    def test_step(self, pixels):
        self.tracked_loss(pixels)
        return {tracker.name: tracker.result() for tracker in self.trackers}


train, test = (x.reshape(-1, 784) / np.float32(255) for x, _ in keras.datasets.mnist.load_data())

keras.utils.set_random_seed(0)
model = Vae(options.latent)
model.compile("adam")
model.fit(train, batch_size=64, epochs=options.epochs)
figures = model.evaluate(test, verbose=0, return_dict=True)
print(f"Test loss: {figures['loss']:.1f} nats a digit")

drawn = ops.sigmoid(model.decoder(keras.random.normal((64, options.latent)))).numpy()
keras.utils.save_img(
    options.output, drawn.reshape(8, 8, 28, 28).swapaxes(1, 2).reshape(224, 224, 1)
)
print(f"Wrote {options.output}")

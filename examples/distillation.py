"""Teaches a small network the soft answers of a larger one (Hinton et al., 2015).

Only compute_loss is overridden, so fit, evaluate and the metrics stay as they are.
"""

import argparse

import crosstrain as keras
from crosstrain import layers, ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--temperature", type=float, default=4.0)
parser.add_argument("--teacher-share", type=float, default=0.9, help="of the student's loss")
options = parser.parse_args()


def network(*widths):
    start = [keras.Input((28, 28)), layers.Rescaling(1 / 255), layers.Flatten()]
    return keras.Sequential([*start, *(layers.Dense(n, "relu") for n in widths), layers.Dense(10)])


class Distiller(keras.Model):
    def __init__(self, student, teacher):
        super().__init__()
        self.student, self.teacher = student, teacher
        teacher.trainable = False

    def call(self, images):
        return self.student(images)

    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        temperature, share = options.temperature, options.teacher_share
        taught = ops.softmax(self.teacher(x, training=False) / temperature)
        soft = keras.losses.KLDivergence()(taught, ops.softmax(y_pred / temperature))
        hard = super().compute_loss(x, y, y_pred, sample_weight)
        # The square keeps the soft gradients' size the same at any temperature.
        return share * temperature**2 * soft + (1 - share) * hard


def trained_accuracy(model):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(3e-3), loss, metrics=["accuracy"])
    model.fit(*train, batch_size=64, epochs=options.epochs)
    return model.evaluate(*test, verbose=0)[1]


train, test = keras.datasets.mnist.load_data()
keras.utils.set_random_seed(0)
teacher = network(256, 128)
teacher_accuracy = trained_accuracy(teacher)
accuracy = trained_accuracy(Distiller(network(32), teacher))
print(f"The teacher's accuracy: {teacher_accuracy:.2%}")
print(f"Test accuracy: {accuracy:.2%}")

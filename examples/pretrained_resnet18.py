"""Fine-tunes an ImageNet ResNet-18 on a folder of CLASS/IMAGE files: a new head, then all of it."""

import argparse

import crosstrain as keras
from crosstrain import layers, pretrained

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name or a folder")
parser.add_argument("--epochs", type=int, default=2, help="for each of the two stages")
parser.add_argument("--image-size", type=int, help="by default, the model's own")
parser.add_argument("--output", default="resnet18-tuned", help="a folder that timm loads too")
options = parser.parse_args()

keras.utils.set_random_seed(0)
classes = keras.utils.image_dataset_from_directory(options.folder, verbose=False).class_names
model = pretrained.load(options.model, labels=classes, image_size=options.image_size)
split = dict(validation_split=0.2, subset="both", seed=0)
train, test = model.preprocessor.dataset(options.folder, **split)

loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
for trains_body, rate in ((False, 1e-2), (True, 5e-5)):
    for layer in model.layers[:-1]:
        # Small batches would upset ImageNet's statistics, which the head has learned from.
        layer.trainable = trains_body and not isinstance(layer, layers.BatchNormalization)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    model.fit(train, epochs=options.epochs)

model.save_pretrained(options.output)
print(f"Test accuracy: {model.evaluate(test, verbose=0)[1]:.2%}")

"""The image layers keep masks, boxes and labels in step with the images."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from keras_api import preprocessing_reference as reference
from keras_api.twins import assert_all_close

BOX = [18, 12, 30, 22]
MASKS = np.zeros((3, 36, 48, 1), "int32")
MASKS[:, BOX[1] : BOX[3], BOX[0] : BOX[2]] = 1
SHADES = np.broadcast_to(np.eye(4, dtype="float32")[:, None, None], (4, 6, 8, 4))
MOVING = [
    ("RandomFlip", {}),
    ("RandomTranslation", dict(height_factor=0.2, width_factor=0.2)),
    ("RandomRotation", dict(factor=0.3)),
    ("RandomZoom", dict(height_factor=0.4, width_factor=0.3)),
    ("RandomShear", dict(x_factor=0.3, y_factor=0.2)),
    ("RandomPerspective", dict(factor=(1, 1), scale=0.6)),
    ("RandomElasticTransform", dict(factor=(1, 1), scale=(0.3, 0.3))),
    ("RandomCrop", dict(height=30, width=32)),
    ("CenterCrop", dict(height=40, width=30)),
    ("Resizing", dict(height=40, width=30, pad_to_aspect_ratio=True)),
    ("RandAugment", dict(factor=0.1, num_ops=1)),
]
MIXING = ["MixUp", "CutMix", "Mosaic"]
OTHERS = ["AugMix", "MaxNumBoundingBoxes", "Pipeline"]


def extent_of(mask):
    rows, columns = np.nonzero(mask[..., 0])
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize(("name", "arguments"), MOVING, ids=[name for name, _ in MOVING])
def test_boxes_and_masks_follow_the_pixels(name, arguments):
    keras.utils.set_random_seed(2)
    layer = getattr(layers, name)(**arguments, bounding_box_format="rel_yxyx")
    convert = keras.utils.bounding_boxes.convert_format
    boxes = {"boxes": convert([[BOX]] * 3, "xyxy", "rel_yxyx", 36, 48), "labels": np.ones((3, 1))}
    found = layer({"images": MASKS * 255.0, "segmentation_masks": MASKS, "bounding_boxes": boxes})
    masks = found["segmentation_masks"].numpy()
    assert masks.dtype == "int32"
    assert not np.array_equal(masks, MASKS)
    places = convert(found["bounding_boxes"]["boxes"], "rel_yxyx", "xyxy", *masks.shape[1:3])
    np.testing.assert_allclose(places.numpy()[:, 0], [*map(extent_of, masks)], atol=1.3)
    if name != "RandAugment":  # which also changes colours
        assert np.mean((found["images"].numpy() > 127) != masks) < 0.01


@pytest.mark.parametrize("name", MIXING)
def test_labels_are_mixed_as_the_pixels_are(name):
    layer = getattr(layers, name)(seed=1)
    found = layer({"images": SHADES, "labels": np.eye(4)})
    assert_all_close(found["labels"], found["images"].numpy().mean((1, 2)))
    assert not np.allclose(found["labels"], np.eye(4), atol=0.01)
    assert_all_close(layer(SHADES, training=False), SHADES)
    with pytest.raises(ValueError, match="to_categorical"):
        layer({"images": SHADES, "labels": np.arange(4)})


def test_a_mosaic_has_the_visible_boxes_of_its_four_images():
    boxes = {"boxes": np.tile([0.0, 0, 8, 6], (4, 1, 1)), "labels": np.arange(4)[:, None]}
    found = layers.Mosaic((0.5, 0.5), 0, "xyxy")({"images": SHADES, "bounding_boxes": boxes})
    places, labels = (found["bounding_boxes"][key].numpy() for key in ("boxes", "labels"))
    assert places[0].tolist() == [[0, 0, 4, 3], [4, 0, 8, 3], [0, 3, 4, 6], [4, 3, 8, 6]]
    assert labels.tolist() == found["images"].numpy()[:, ::3, ::4].argmax(-1).reshape(4, 4).tolist()


def test_lists_of_boxes_get_one_length():
    boxes = {"boxes": [[BOX], [BOX] * 3], "labels": [[4], [5, 6, 7]]}
    found = layers.MaxNumBoundingBoxes(2)({"images": MASKS[:2], "bounding_boxes": boxes})
    assert found["bounding_boxes"]["labels"].numpy().tolist() == [[4, -1], [5, 6]]


def test_the_tools_for_boxes_match_keras():
    expected = np.load(reference.RESULTS)["boxes"]
    np.testing.assert_allclose(reference.box_results(keras), expected, 1e-5, 1e-5)


def test_a_pipeline_augments_in_training_only():
    steps = layers.Pipeline([layers.AugMix(num_chains=2, chain_depth=1, all_ops=False, seed=0)])
    inputs, images = keras.Input((None, None, 3)), reference.IMAGES
    model = keras.Model(inputs, steps(inputs))
    first, second = (model(images, training=True).numpy() for _ in range(2))
    assert 0 <= first.min() < first.max() <= 255
    assert not np.allclose(first, second)
    assert_all_close(model.predict(images, verbose=0), images)

import numpy as np
import pytest
from PIL import Image

import crosstrain as keras
from crosstrain.utils import image_dataset_from_directory
from graph.checking import assert_close
from keras_api.twins import real_keras


def dataset(folder, **arguments):
    return image_dataset_from_directory(
        folder, **dict(image_size=(4, 6), verbose=False) | arguments
    )


@pytest.fixture
def folder(tmp_path):
    """Five dark cats and five light dogs, each of one grey, saved as people save them."""
    forms = [("RGB", "png"), ("L", "JPG"), ("RGBA", "PNG"), ("P", "gif"), ("I;16", "png")]
    for name, base in (("cats", 10), ("dögs and more", 200)):
        (tmp_path / name / "deeper").mkdir(parents=True)
        for index, (mode, suffix) in enumerate(forms):
            grey = base + 10 * index
            image = Image.new("L", (9, 5), grey).convert(mode)
            if mode == "I;16":
                image = Image.fromarray(np.full((5, 9), grey * 257, np.uint16))
            image.save(tmp_path / name / ("deeper" if index == 4 else "") / f"{index}.{suffix}")
        for stray in ("Thumbs.db", "._0.png", "notes.txt"):
            (tmp_path / name / stray).write_text("not an image")
    for stray in (".ipynb_checkpoints", "__MACOSX"):
        (tmp_path / stray).mkdir()
    (tmp_path / "README.md").write_text("not a class")
    return tmp_path


@pytest.mark.parametrize(("color_mode", "channels"), [("rgb", 3), ("grayscale", 1), ("rgba", 4)])
def test_every_kind_of_image_is_read(folder, color_mode, channels):
    data = dataset(folder, shuffle=False, color_mode=color_mode)
    ((images, numbers),) = data
    assert (data.class_names, numbers.tolist()) == (["cats", "dögs and more"], [0] * 5 + [1] * 5)
    assert images.shape == (10, 4, 6, channels)
    greys = np.array([10, 20, 30, 40, 50, 200, 210, 220, 230, 240.0])
    assert_close(images[..., 0], np.broadcast_to(greys[:, None, None], (10, 4, 6)))


def test_a_split_has_no_overlap_and_a_model_learns_from_it(folder):
    train, held_out = dataset(
        folder, label_mode="binary", batch_size=3, validation_split=0.3, subset="both", seed=1
    )
    assert (len(train.file_paths), len({*train.file_paths, *held_out.file_paths})) == (7, 10)
    orders = [np.concatenate([x[:, 0, 0, 0] for x, _ in train]).round().tolist() for _ in range(2)]
    assert orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1])
    train, held_out = (
        data.cache().map(lambda x, y: (x / 128 - 1, y)) for data in (train, held_out)
    )
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(0.1), "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(train, validation_data=held_out, epochs=5, verbose=0).history
    assert history["val_accuracy"][-1] == 1


@pytest.mark.parametrize("interpolation", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(3, 4), (11, 5)])
def test_resizing_matches_keras(tmp_path, interpolation, size):
    pixels = np.random.default_rng(0).integers(0, 256, (7, 9, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "image.png")
    (images,) = dataset(tmp_path, labels=None, image_size=size, interpolation=interpolation)
    expected = real_keras().ops.image.resize(pixels.astype(np.float32), size, interpolation)
    assert_close(images[0], np.asarray(expected))


@pytest.mark.parametrize("keep", [0, 45])
def test_an_unreadable_image_is_named(folder, keep):
    path = folder / "cats" / "0.png"
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match=r"cats/0\.png: cannot be read as an image"):
        list(dataset(folder))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(validation_split=0.2, subset="training"), "needs a seed"),
        (dict(subset="training"), "together with a subset"),
        (dict(class_names=["cat"]), "Did you mean 'cats'"),
        (dict(labels=[0, 1]), "each of the 10 images"),
        (dict(image_size=32), r"\(height, width\)"),
    ],
)
def test_mistakes_are_explained(folder, arguments, message):
    with pytest.raises(ValueError, match=message):
        dataset(folder, **arguments)

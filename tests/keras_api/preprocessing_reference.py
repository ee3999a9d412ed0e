"""Cases of the preprocessing layers, which run on crosstrain and on Keras with TensorFlow.

As a script, with TensorFlow installed, it records the latter's results and two files in fixtures/.
"""

from pathlib import Path

import numpy as np

RESULTS = Path(__file__).with_name("fixtures") / "preprocessing.npz"
MODEL = RESULTS.with_name("text_and_table.keras")
SPACE = RESULTS.with_name("feature_space.keras")
_random = np.random.default_rng(0)

TEXTS = [
    "The cat's hat, the CAT!",
    "Été  à\u00a0Paris\tor\nnot",
    "",
    "a b a b c " * 3,
    "hat or cat",
]
NEW_TEXTS = ["the unknown hat hat", "...", "Été été a b"]
WORDS = np.array([["b", "a", "é"], ["a", "", "c"], ["a", "b", "d" * 70]])
NEW_WORDS = np.array([["a", "x", "", "a"], ["y" * 20, "é", "z" * 40, "w" * 100]])
IDS = np.array([[5, -3, 5], [2**40, 0, 7], [7, 5, 9]])
NEW_IDS = np.array([[5, 5, -8, 0], [2**40, 2**40 + 1, 9, 11]])
VALUES = _random.normal(size=(20, 2)).astype("float32")
IMAGES = _random.integers(20, 200, (2, 7, 9, 3)).astype("float32")
BOXES = np.array([[[1, 2, 5, 6], [3, 0, 12, 4], [-1, -1, -1, -1]]], "float32")
TABLE = {
    "age": np.array([20.0, 35.0, 50.0, 41.0, 28.0, 33.0], "float32"),
    "size": np.array([1.0, 4.0, 2.0, 8.0, 3.0, 5.0], "float32"),
    "raw": np.arange(6, dtype="float32"),
    "zone": np.array([3, 1, 3, 7, 1, 3], "int32"),
    "city": np.array(["Oslo", "Lima", "Oslo", "Pune", "Lima", "Oslo"], object),
    "tag": np.array(list("abcabd"), object),
}
_BAGS = "multi_hot", "count", "tf_idf"

# A layer, its arguments, what it adapts to, and what it is called on.
CASES = [
    *(
        ("TextVectorization", arguments, TEXTS, NEW_TEXTS)
        for arguments in (
            {},
            dict(max_tokens=6, output_sequence_length=3, standardize="lower"),
            dict(ngrams=(3, 1), standardize=None),
            dict(split="character", standardize="strip_punctuation"),
            dict(split=None),
            dict(output_mode="tf_idf", max_tokens=20, pad_to_max_tokens=True),
            *(dict(output_mode=mode, ngrams=2) for mode in _BAGS),
        )
    ),
    *(
        ("StringLookup", arguments, WORDS, NEW_WORDS)
        for arguments in (
            dict(max_tokens=4),
            dict(num_oov_indices=7, mask_token=""),
            dict(num_oov_indices=7, salt=[1, 2]),
            *(dict(output_mode=mode, mask_token="") for mode in _BAGS),
            dict(output_mode="one_hot"),
        )
    ),
    (
        "StringLookup",
        dict(vocabulary=["a", "é"], idf_weights=[1.0, 3.0], output_mode="tf_idf"),
        None,
        NEW_WORDS,
    ),
    *(
        ("IntegerLookup", arguments, IDS, NEW_IDS)
        for arguments in (
            dict(num_oov_indices=3, mask_token=0),
            dict(num_oov_indices=5, oov_method="farmhash"),
            dict(output_mode="count"),
        )
    ),
    ("IntegerLookup", dict(vocabulary=[8, 4], mask_token=0, invert=True), None, np.arange(5)),
    ("Hashing", dict(num_bins=1009), None, NEW_WORDS),
    ("Hashing", dict(num_bins=1009, mask_value=0, salt=133), None, NEW_IDS),
    ("Hashing", dict(num_bins=5, output_mode="count", mask_value=""), None, NEW_WORDS),
    ("HashedCrossing", dict(num_bins=1009), None, [NEW_WORDS.ravel(), NEW_IDS.ravel()]),
    ("HashedCrossing", dict(num_bins=4, output_mode="one_hot"), None, [IDS[:, :1], IDS[:, 1:2]]),
    *(
        ("CategoryEncoding", dict(num_tokens=4, output_mode=mode), None, IDS % 4)
        for mode in ("one_hot", *_BAGS[:2])
    ),
    ("Discretization", dict(num_bins=7), VALUES, VALUES * 1.01),
    ("Discretization", dict(bin_boundaries=[0.0, 5.0], output_mode="one_hot"), None, IDS[:, 1:2]),
    *(
        (name, arguments, None, images)
        for name, arguments, images in (
            ("AutoContrast", {}, IMAGES),
            ("Equalization", dict(bins=64), IMAGES[0]),
            ("ContrastLimitedAdaptiveHistogramEqualization", dict(tile_grid_size=(2, 3)), IMAGES),
            ("RandomColorDegeneration", dict(factor=(0.3, 0.3)), IMAGES),
            (
                "RandomColorJitter",
                dict(brightness_factor=(0.1, 0.1), saturation_factor=(0.3, 0.3)),
                IMAGES,
            ),
            ("RandomGaussianBlur", dict(factor=(1, 1), sigma=(0.8, 0.8)), IMAGES),
            ("RandomGrayscale", dict(factor=1.0), IMAGES),
            ("RandomHue", dict(factor=(1.0, 1.0)), IMAGES),
            ("RandomInvert", dict(factor=(1, 1)), IMAGES),
            ("RandomPosterization", dict(factor=(3, 3)), IMAGES),
            ("RandomSaturation", dict(factor=(0.2, 0.2), value_range=(0, 1)), IMAGES / 255),
            ("RandomSharpness", dict(factor=(0.9, 0.9), data_format="channels_first"), IMAGES),
            ("RandomErasing", dict(factor=(1, 1), scale=(1, 1), fill_value=(1, 2, 3)), IMAGES),
            ("Solarization", dict(value_range=(-1, 1)), IMAGES / 127.5 - 1),
        )
    ),
]


def result_of(keras, case):
    name, arguments, samples, inputs = case
    layer = getattr(keras.layers, name)(**arguments)
    if samples is not None:
        layer.adapt(samples)
    return layer, np.asarray(layer(inputs))


def box_results(keras):
    tools, other, one = keras.utils.bounding_boxes, BOXES[:, ::-1] + 1.5, np.ones(1, "float32")
    formats = "yxyx", "xywh", "center_yxhw", "rel_center_xywh", "rel_yxyx"
    given = {"boxes": keras.ops.convert_to_tensor(BOXES), "labels": np.array([[0, 1, 2]])}
    results = [
        *(tools.convert_format(BOXES, "xyxy", name, 7, 9) for name in formats),
        *(tools.convert_format(BOXES, name, "xyxy", 7, 9) for name in formats),
        *tools.clip_to_image_size(given, 7, 9).values(),
        tools.affine_transform(BOXES, *(one * n for n in (30, 0.1, -0.2, 1.5, 0, 20)), 7, 9),
        tools.affine_transform(BOXES, *(one * n for n in (0, 0, 0, 1, 10, 0)), 7, 9),
        tools.crop(BOXES, 1, 2, 3, 4),
        tools.pad(BOXES, 1, 2),
        tools.compute_iou(BOXES, other, "xyxy", use_masking=True),
        tools.compute_ciou(BOXES[0, :2], other[0, 1:], "xywh"),
        tools.encode_box_to_deltas(
            BOXES[0, :2], other[0, 1:], "xywh", "xyxy", variance=[1, 2, 3, 4]
        ),
        tools.decode_deltas_to_boxes(BOXES[0, :2], other[0, 1:] / 9, "xyxy", "yxyx"),
    ]
    return np.concatenate([np.ravel(x) for x in results])


def feature_space(keras, **arguments):
    kinds = "float_normalized", "float_discretized", "float", "integer_categorical"
    space = keras.utils.FeatureSpace(
        dict(zip(TABLE, (*kinds, "string_categorical", "string_hashed"), strict=True)),
        crosses=[("size", "city"), ("tag", "zone")],
        crossing_dim=5,
        hashing_dim=4,
        num_discretization_bins=3,
        **arguments,
    )
    space.adapt(dict(TABLE), verbose=0)
    return space


def text_and_table(keras):
    """A model, and data for it."""
    layers, space = keras.layers, feature_space(keras)
    text = keras.Input((), dtype="string", name="text")
    sequence = layers.TextVectorization(output_sequence_length=4)
    bag = layers.TextVectorization(output_mode="tf_idf", ngrams=2)
    for layer in (sequence, bag):
        layer.adapt(TEXTS)
    embedded = layers.Flatten()(layers.Embedding(sequence.vocabulary_size(), 2)(sequence(text)))
    joined = layers.concatenate([space.get_encoded_features(), embedded, bag(text)])
    model = keras.Model({**space.get_inputs(), "text": text}, layers.Dense(1)(joined))
    data = {name: column[:, None] for name, column in TABLE.items()}
    return model, data | {"text": np.array(NEW_TEXTS + TEXTS[:3], object)}


if __name__ == "__main__":
    import keras
    import tensorflow as tf

    model, data = text_and_table(keras)
    model.save(MODEL)
    feature_space(keras).save(SPACE)
    np.savez_compressed(
        RESULTS,
        *(result_of(keras, case)[1] for case in CASES),
        boxes=box_results(keras),
        table=feature_space(keras)(dict(TABLE)),
        model=model({name: tf.constant(column) for name, column in data.items()}),
    )

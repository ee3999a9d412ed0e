"""Data sets and their loaders. The expected elements are what tf.data documents."""

import threading
import wave

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import utils
from crosstrain.data import AUTOTUNE, Dataset
from keras_api.small_models import assert_same_bits, classifier, labels, numbers

X, Y = numbers(10, 4), labels(10)


def listed(dataset):
    return [keras_like(element) for element in dataset]


def keras_like(element):
    if isinstance(element, tuple):
        return tuple(map(keras_like, element))
    return np.asarray(element.numpy()).tolist()


@pytest.fixture(params=["numbered", "generated"])
def five(request):
    """Numbered samples take a short cut through the stages, which must change nothing."""
    is_numbered = request.param == "numbered"
    return Dataset.range(5) if is_numbered else Dataset.from_generator(range, args=[5])


STAGES = [
    (lambda d: d.batch(2), [[0, 1], [2, 3], [4]]),
    (lambda d: d.batch(2, drop_remainder=True).unbatch(), [0, 1, 2, 3]),
    (lambda d: d.skip(1).take(3).shard(2, 0), [1, 3]),
    (lambda d: d.take(-1).skip(9), []),
    (lambda d: d.take(0).repeat(), []),
    (lambda d: d.repeat().skip(4).take(3), [4, 0, 1]),
    (lambda d: d.take(2).repeat(2).batch(3), [[0, 1, 0], [1]]),
    (lambda d: d.map(lambda n: n * n, AUTOTUNE).prefetch(AUTOTUNE).skip(3), [9, 16]),
    (lambda d: d.filter(lambda n: n % 2).concatenate(d.take(1)), [1, 3, 0]),
    (lambda d: Dataset.zip((d, d.skip(3))).map(lambda a, b: (b, a)), [(3, 0), (4, 1)]),
    (lambda d: d.skip(3).enumerate(7).batch(2), [([7, 8], [3, 4])]),
    (lambda d: d.take(3).flat_map(Dataset.range), [0, 0, 1]),
    (lambda d: d.take(3).map(np.arange).padded_batch(3, None, 9), [[[9, 9], [0, 9], [0, 1]]]),
    (lambda d: d.take(2).map(lambda n: "é" * int(n)).batch(2).cache(), [["", "é"]]),
    (lambda d: d.take(2).batch(2).map(keras.layers.Rescaling(0.5)), [[0, 0.5]]),
]


@pytest.mark.parametrize(("stage", "expected"), STAGES)
def test_stages(five, stage, expected):
    threads, dataset = threading.active_count(), stage(five)
    assert listed(dataset) == listed(dataset) == expected
    assert dataset.cardinality() in (len(expected), keras.data.UNKNOWN_CARDINALITY)
    assert threading.active_count() == threads


def test_a_shuffle_draws_from_its_buffer_and_differs_each_pass(five):
    many = five.repeat(8).enumerate().map(lambda n, _: n)
    for dataset in (many.shuffle(4), Dataset.range(40).shuffle(4)):
        first, second = listed(dataset), listed(dataset)
        assert first != second and sorted(first) == list(range(40))
        assert all(n < place + 4 for place, n in enumerate(first))
    fixed = many.shuffle(40, reshuffle_each_iteration=False)
    assert listed(fixed) == listed(fixed) != list(range(40))
    twice = listed(many.shuffle(40).repeat(2))
    assert twice[:40] != twice[40:]
    assert all(a == b for a, b in Dataset.zip(many.shuffle(40, 1), many.shuffle(40, 1)))
    assert any(a != b for a, b in Dataset.zip(many.shuffle(40), many.shuffle(40)))


def test_a_cache_reads_once_and_keeps_only_whole_passes():
    reads = []
    cached = Dataset.range(3).map(lambda n: reads.append(n) or np.array([n])).cache()
    next(iter(cached))
    for _ in range(3):
        elements = list(cached)
        assert listed(elements) == [[0], [1], [2]]
        elements[0] += 5
    assert len(reads) == 4


def test_take_and_skip_divide_a_shuffled_loader():
    windows = utils.timeseries_dataset_from_array(
        np.arange(21), None, 1, batch_size=4, shuffle=True
    )
    mapped = windows.map(np.ravel).prefetch(1)
    left, right = (listed(part.unbatch()) for part in (mapped.take(2), mapped.skip(2)))
    assert len(left) == 8 and sorted(left + right) == list(range(21))


def test_a_pipeline_trains_like_its_arrays():
    def fitted(*data, **arguments):
        utils.set_random_seed(0)
        model = classifier()
        model.fit(*data, epochs=2, shuffle=False, verbose=0, **arguments)
        return model.get_weights()

    batches, expected = Dataset.from_tensor_slices((X, Y)).batch(4), fitted(X, Y, batch_size=4)
    assert_same_bits(fitted(batches.cache().prefetch(2)), expected)
    assert_same_bits(fitted(batches.repeat(), steps_per_epoch=3), expected)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: classifier().fit(d.batch(2).repeat()), "for ever, so expected steps_per_epoch"),
        (lambda d: classifier().fit(d), r"lack batch\(\)"),
        (lambda _: Dataset.from_tensor_slices((X, Y[1:])), "of one length"),
        (lambda _: Dataset.from_tensor_slices([[1], [1, 2]]), "padded_batch"),
        (lambda _: Dataset.from_tensor_slices(["a", None]), "expected numbers or strings"),
        (lambda _: Dataset.from_generator(iter([])), r"Remove the \(\)"),
        (lambda _: list(Dataset.range(3).map(np.arange).batch(3)), "of one shape"),
        (lambda d: list(d.map(lambda x, y: None)), "got None"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(Dataset.from_tensor_slices((X, Y)))


def test_text_files_are_read_as_people_save_them(tmp_path):
    for name, encoding in (("a.txt", "utf-8"), ("b.TXT", "utf-8-sig"), ("c.txt", "utf-16")):
        (tmp_path / name).write_bytes("café\r\nau lait".encode(encoding))
    texts = utils.text_dataset_from_directory(tmp_path, labels=None, max_length=7, verbose=False)
    assert listed(texts) == [["café\nau"] * 3]
    (tmp_path / "a.txt").write_bytes("café".encode("cp1252"))
    with pytest.raises(ValueError, match=r"a\.txt: expected UTF-8"):
        listed(texts)


def test_sounds_of_every_width_are_read(tmp_path):
    for width in (1, 2, 3, 4):
        values = [n * 2 ** (8 * width - 2) + 128 * (width == 1) for n in (1, -2, 0)[: 1 + width]]
        with wave.open(str(tmp_path / f"{width}.wav"), "wb") as file:
            file.setparams((1, width, 8000, 0, "NONE", ""))
            file.writeframes(
                b"".join(n.to_bytes(width, "little", signed=width > 1) for n in values)
            )
    sounds = utils.audio_dataset_from_directory(tmp_path, labels=None, verbose=False)
    assert listed(sounds) == [[[[0.5], [-1], [0]]] * 4]


def test_a_split_keeps_pairs_and_batches():
    pairs = Dataset.range(10).map(lambda n: (n, -n)).batch(4)
    left, right = map(listed, utils.split_dataset(pairs, 0.7, shuffle=True, seed=0))
    assert [len(x) for x, _ in left + right] == [4, 3, 3]
    found = [pair for batch in left + right for pair in zip(*batch, strict=True)]
    assert found != sorted(found) == [(n, -n) for n in range(10)]

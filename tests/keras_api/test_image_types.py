"""Image files of every depth and kind, and images of integers."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import crosstrain as keras
from crosstrain import layers, ops, utils
from keras_api.twins import real_keras

RAMP = np.arange(256).reshape(16, 16)
TAG = ExifTags.Base


def from_folder(path, **arguments):
    arguments = dict(labels=None, image_size=(16, 16), verbose=False) | arguments
    (images,) = utils.image_dataset_from_directory(path.parent, **arguments)
    return images[0]


def from_load_img(path):
    return utils.img_to_array(utils.load_img(path))


@pytest.fixture(params=[from_folder, from_load_img])
def read(request):
    return request.param


def saved(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def png_of_48_bits(path, gray):
    """Pillow writes none."""
    rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in gray)
    header = struct.pack(">2I5B", *gray.shape[::-1], 16, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def tiff(path, gray, photometric=1):
    """Of any type, where Pillow writes only a few."""
    height, width = gray.shape
    tags = {
        TAG.ImageWidth: width,
        TAG.ImageLength: height,
        TAG.BitsPerSample: 8 * gray.itemsize,
        TAG.PhotometricInterpretation: photometric,
        TAG.StripOffsets: 8,
        TAG.StripByteCounts: gray.nbytes,
        TAG.SampleFormat: 1 + "uif".index(gray.dtype.kind),
    }
    entries = b"".join(struct.pack("<2H2I", tag, 3, 1, value) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + gray.nbytes)
    path.write_bytes(start + gray.tobytes() + struct.pack("<H", len(tags)) + entries + bytes(4))
    return path


def assert_gray(pixels, expected):
    np.testing.assert_allclose(pixels, np.dstack([expected] * 3), atol=1e-4)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint32", "float32"])
def test_types_with_no_set_white_keep_their_values(read, tmp_path, dtype):
    assert_gray(read(tiff(tmp_path / "a.tif", (RAMP // 2).astype(dtype))), RAMP // 2)


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
def test_16_bits_are_scaled(read, tmp_path, suffix):
    pixels = (RAMP * 257).astype("int32" if suffix == "ppm" else "uint16")
    assert_gray(read(saved(tmp_path / f"a.{suffix}", pixels)), RAMP)


def test_16_bits_of_colour(read, tmp_path):
    assert_gray(read(png_of_48_bits(tmp_path / "a.png", RAMP * 257)), RAMP)
    with pytest.raises(ValueError, match=r"a\.png: .*16-bit colours"):
        read(png_of_48_bits(tmp_path / "a.png", RAMP))


def test_white_may_be_zero(read, tmp_path):
    assert_gray(read(tiff(tmp_path / "a.tif", (RAMP * 257).astype("uint16"), 0)), 255 - RAMP)


@pytest.mark.parametrize(
    "pixels",
    [
        (RAMP / 255).astype("float32"),
        (RAMP * 100).astype("float32"),
        np.where(RAMP == 7, np.nan, RAMP).astype("float32"),
        (RAMP << 20).astype("int32"),
        (RAMP << 24).astype("uint32"),
        (RAMP - 100).astype("int16"),
        (RAMP - 128).astype("int8"),
        RAMP.astype("uint16"),
    ],
    ids=lambda pixels: pixels.dtype.name,
)
def test_a_picture_that_would_be_lost_is_refused(read, tmp_path, pixels):
    with pytest.raises(ValueError, match=r"a\.tif: .*from 0 for black to \d+ for white, got"):
        read(tiff(tmp_path / "a.tif", pixels))


def test_a_folder_keeps_shades_that_bytes_cannot(tmp_path):
    path = saved(tmp_path / "a.png", (RAMP * 4).astype("uint16"))
    assert_gray(from_folder(path), RAMP * 4 / 257)
    assert (from_folder(path, color_mode="rgba")[..., 3] == 255).all()
    with pytest.raises(ValueError, match=r"a\.png: .*only 5 of its 256 shades"):
        utils.load_img(path)
    saved(path, (RAMP % 16 // 8 * 65535).astype("uint16"))
    edge = from_folder(path, image_size=(5, 40), interpolation="bicubic", color_mode="grayscale")
    assert (edge.shape, edge.min(), edge.max()) == ((5, 40, 1), 0, 255)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_a_photograph_is_turned_upright(read, tmp_path, suffix):
    exif = Image.Exif()
    exif[TAG.Orientation] = 6  # the first row is the picture's right side
    path = saved(tmp_path / f"a.{suffix}", np.rot90(RAMP).astype("uint8"), exif=exif, quality=100)
    np.testing.assert_allclose(read(path)[..., 0], RAMP, atol=2 if suffix == "jpg" else 0)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_once(tmp_path, orientation):
    exif = Image.Exif()
    exif[TAG.Orientation] = orientation
    path = saved(tmp_path / "a.png", RAMP[:5].astype("uint8"), exif=exif)
    found = utils.load_img(path, "grayscale")
    with Image.open(path) as image:
        np.testing.assert_array_equal(found, ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(found, ImageOps.exif_transpose(found))


def test_damaged_tags_do_not_spoil_a_picture(read, tmp_path):
    assert_gray(read(saved(tmp_path / "a.png", RAMP.astype("uint8"), exif=b"nonsense")), RAMP)


def test_a_failed_save_keeps_the_old_picture(tmp_path):
    path = saved(tmp_path / "a.jpg", RAMP.astype("uint8"))
    before = path.read_bytes()
    with pytest.raises(OSError, match="RGBA"):
        utils.save_img(path, np.dstack([RAMP] * 4))
    assert path.read_bytes() == before
    with pytest.raises(ValueError, match=r"ends in \.png"):
        utils.save_img(tmp_path / "a.picture", RAMP[..., None])


@pytest.mark.parametrize("mode", ["1", "CMYK", "LA", "P"])
def test_other_modes(read, tmp_path, mode):
    stripes = (RAMP % 2 * 255).astype("uint8")
    path = tmp_path / ("a.tif" if mode == "CMYK" else "a.png")
    options = dict(transparency=b"\x80") if mode == "P" else {}
    Image.fromarray(stripes).convert(mode).save(path, **options)
    assert_gray(read(path), stripes)


def test_a_picture_drawn_in_alpha_is_not_read_as_black(read, tmp_path):
    path = saved(tmp_path / "a.png", np.dstack([0 * RAMP] * 3 + [RAMP]).astype("uint8"))
    with pytest.raises(ValueError, match=r"a\.png: .*alpha channel"):
        read(path)
    np.testing.assert_array_equal(from_folder(path, color_mode="rgba")[..., 3], RAMP)


def test_arrays_keep_their_picture_or_are_refused():
    ramp = RAMP[..., None]
    np.testing.assert_array_equal(utils.array_to_img(ramp + 2**30), RAMP)
    np.testing.assert_array_equal(
        utils.array_to_img(ramp + 9.0, scale=False), (RAMP + 9).clip(0, 255)
    )
    for lost in (ramp * 257, ramp * 257.0, ramp / 255, ramp / 128 - 1, ramp - 100):
        with pytest.raises(ValueError, match="scale=True"):
            utils.array_to_img(lost, scale=False)
    with pytest.raises(ValueError, match="finite"):
        utils.array_to_img(np.where(ramp == 7, np.nan, ramp))
    deep = Image.fromarray((RAMP * 257).astype("uint16"))
    np.testing.assert_array_equal(utils.img_to_array(deep), ramp * 257)
    with pytest.raises(ValueError, match="uint8 cannot hold"):
        utils.img_to_array(deep, dtype="uint8")


def extremes(dtype):
    limits = np.iinfo(dtype)
    levels = np.array([limits.min, limits.max, 3, 100], dtype)
    return np.random.default_rng(0).choice(levels, (2, 6, 7, 3))


def assert_rounded(found, exact, dtype):
    limits = np.iinfo(dtype)
    assert found.dtype == ("uint8" if dtype == "uint8" else "int32")
    # Half a level, and float32's error in a sum of 16-bit values.
    np.testing.assert_allclose(found, np.clip(exact, limits.min, limits.max), 0, 0.55)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos5"])
def test_resized_integers_are_rounded_into_their_range(dtype, interpolation):
    x = extremes(dtype)
    exact = np.asarray(real_keras().ops.image.resize(x.astype("float32"), (12, 14), interpolation))
    model = keras.Sequential(
        [keras.Input(x.shape[1:], dtype=dtype), layers.Resizing(12, 14, interpolation)]
    )
    assert_rounded(ops.image.resize(x, (12, 14), interpolation).numpy(), exact, dtype)
    predicted = model.predict(x, verbose=0)  # in the layer's compute_dtype, as in Keras
    assert predicted.dtype == "float32"
    np.testing.assert_array_equal(predicted, ops.image.resize(x, (12, 14), interpolation))
    assert_rounded(layers.UpSampling2D(interpolation=interpolation)(x).numpy(), exact, dtype)


def test_an_images_range_does_not_depend_on_its_batch():
    x = np.concatenate([extremes("uint8"), extremes("int16")])
    resizing = layers.Resizing(9, 9, "bicubic")
    np.testing.assert_array_equal(resizing(x)[:2], resizing(x[:2]))


def test_labels_are_resized_exactly_and_keep_their_filler():
    x = np.full((1, 3, 1), 2**24 + 1, "int32")
    found = ops.image.resize(x, (6, 6), "nearest", pad_to_aspect_ratio=True, fill_value=-1)
    assert found.numpy()[:, 0, 0].tolist() == [-1, -1, 2**24 + 1, 2**24 + 1, -1, -1]


def test_warped_and_gray_bytes_are_rounded():
    x, shift = extremes("uint8"), np.float32([[1, 0, 0.3, 0, 1, -0.4, 0, 0]] * 2)
    theirs, floats = real_keras().ops.image, x.astype("float32")
    exact = np.asarray(theirs.affine_transform(floats, shift, fill_value=900))
    assert_rounded(ops.image.affine_transform(x, shift, fill_value=900).numpy(), exact, "uint8")
    gray = ops.image.rgb_to_grayscale(x).numpy()
    assert_rounded(gray, np.asarray(theirs.rgb_to_grayscale(floats)), "uint8")
    np.testing.assert_array_equal(ops.image.rgb_to_grayscale(gray), gray)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.CenterCrop(9, 9),
        lambda: layers.RandomCrop(9, 9, seed=0),
        lambda: layers.RandomRotation(0.2, seed=0),
        lambda: layers.RandomZoom(0.2, seed=0),
        lambda: layers.RandomBrightness(0.5, seed=0),
        lambda: layers.RandomContrast(0.5, seed=0),
    ],
)
def test_crops_and_augmentation_take_bytes_as_floats(make):
    x = extremes("uint8")
    found = make()(x).numpy()
    np.testing.assert_array_equal(found, make()(x.astype("float32")))
    assert found.min() >= 0 and found.max() <= 255.001

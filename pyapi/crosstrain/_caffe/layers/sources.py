"""Layers without bottoms."""

import os

from crosstrain._caffe import fillers, log
from crosstrain._caffe.data.database import DatabaseRecords
from crosstrain._caffe.data.lists import HDF5Records, ImageRecords
from crosstrain._caffe.data.streams import NoiseStream, RecordStream
from crosstrain._caffe.layers.layer import MANY, Layer, layer_type
from crosstrain._caffe.schema import Message, enum_name
from crosstrain._graph import ops
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._jobs.layouts import Layout
from crosstrain._jobs.sizes import check_shape


def _open_input(layer: Layer) -> None:
    shapes = [tuple(shape.dim) for shape in layer.spec.input_param.shape]
    for name, shape in zip(layer.top_names, _shapes(layer, "input_param", shapes), strict=True):
        layer.network.input_shapes[name] = shape


def _open_database(layer: Layer) -> None:
    name, options, transform = "data_param", layer.spec.data_param, layer.spec.transform_param
    is_leveldb = os.path.exists(os.path.join(options.source, "CURRENT"))
    if is_leveldb or (options.HasField("backend") and enum_name(options, "backend") == "LEVELDB"):
        raise layer.error(
            "LevelDB is not supported. Make an LMDB of the same data with `crosstrain convert`, "
            "and set backend: LMDB.",
            name,
            "backend",
        )
    if transform.force_color and transform.force_gray:
        raise layer.error("expected force_color or force_gray, got both.", "transform_param")
    is_color = transform.force_color or options.force_encoded_color
    records = DatabaseRecords(
        options.source, 3 if is_color else 1 if transform.force_gray else None
    )
    _warn_of_old_transform(layer, name)
    batch_size = layer.positive(name, "batch_size")
    layer.stream = RecordStream(layer, records, batch_size, most_skipped=options.rand_skip)


def _open_images(layer: Layer) -> None:
    name, options = "image_data_param", layer.spec.image_data_param
    size = options.new_height, options.new_width
    if any(size):
        check_shape(size, "new_height by new_width")
    records = ImageRecords.listed(options.source, options.root_folder)
    records.channels, records.size = 3 if options.is_color else 1, size if any(size) else None
    _warn_of_old_transform(layer, name)
    batch_size = layer.positive(name, "batch_size")
    layer.stream = RecordStream(layer, records, batch_size, options.shuffle, options.rand_skip)


def _open_hdf5(layer: Layer) -> None:
    name, options = "hdf5_data_param", layer.spec.hdf5_data_param
    records = HDF5Records(options.source, layer.top_names)
    layer.stream = RecordStream(layer, records, layer.positive(name, "batch_size"), options.shuffle)


def _warn_of_old_transform(layer: Layer, name: str) -> None:
    for field in ("scale", "mean_file", "crop_size", "mirror"):
        if getattr(layer.spec, name).HasField(field):
            log.warning(
                f"{layer.place.at(name).at(field)}: {field} has no effect here, as in Caffe. "
                "Move it to transform_param."
            )


def _dummy_tops(layer: Layer) -> list[tuple[Message, Shape]]:
    name, options = "dummy_data_param", layer.spec.dummy_data_param
    shapes = [tuple(shape.dim) for shape in options.shape]
    if not shapes:
        fields = "num", "channels", "height", "width"
        extents = (_for_each_top(layer, name, field, getattr(options, field)) for field in fields)
        shapes = list(zip(*extents, strict=True))
    chosen = _for_each_top(layer, name, "data_filler", options.data_filler or [fillers.constant(0)])
    tops = list(zip(chosen, _shapes(layer, name, shapes), strict=True))
    for filler, shape in tops:
        if objection := fillers.objection(filler, shape):
            raise layer.error(objection, name, "data_filler")
    return tops


def _open_dummy(layer: Layer) -> None:
    if drawn := [top for top in _dummy_tops(layer) if top[0].type != "constant"]:
        layer.stream = NoiseStream(layer, drawn)


def _shapes(layer: Layer, name: str, shapes: list[Shape]) -> list[Shape]:
    for shape in shapes:
        check_shape(shape, "its top")
    return _for_each_top(layer, name, "shape", shapes)


def _for_each_top(layer: Layer, name: str, field: str, values: Message) -> list[Message]:
    count = len(layer.top_names)
    if len(values) not in (1, count):
        raise layer.error(
            f"expected one {field} in {name}, or one for each top, got {len(values)}.", name, field
        )
    return list(values) * (count // len(values))


@layer_type("Input", 0, (1, MANY), open=_open_input)
def input_(layer: Layer) -> list[Tensor]:
    return [layer.flow.blobs[name] for name in layer.top_names]


@layer_type("Data", 0, (1, 2), open=_open_database)
@layer_type("ImageData", 0, (1, 2), open=_open_images)
@layer_type("HDF5Data", 0, (1, MANY), open=_open_hdf5)
def data(layer: Layer) -> list[Tensor]:
    assert isinstance(layer.stream, RecordStream)
    first, *others = layer.flow.feeds[layer.stream]
    return [layer.stream.transform.finish(first), *others]


@layer_type("DummyData", 0, (1, MANY), open=_open_dummy)
def dummy_data(layer: Layer) -> list[Tensor]:
    drawn = iter(layer.flow.feeds[layer.stream] if layer.stream else ())
    return [
        ops.full(Layout.of_activations(shape).inner_shape, filler.value)
        if filler.type == "constant"
        else next(drawn)
        for filler, shape in _dummy_tops(layer)
    ]

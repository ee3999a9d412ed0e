"""Reads and writes .caffemodel files, in both formats. Weights belong to layers by name."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from crosstrain._caffe import hdf5, schema
from crosstrain._caffe.blobs import LARGEST_MESSAGE, array_of, fits, put_array, read_message
from crosstrain._caffe.layers import Layer
from crosstrain._caffe.network import Network
from crosstrain._caffe.prototxt import V0_ADVICE
from crosstrain._files import replacing
from crosstrain._jobs.text import JobError

_WHAT = "a .caffemodel"
_Saved = dict[str, dict[int, NDArray[Any]]]  # by layer name, then by blob number


def load_weights(path: str, *networks: Network) -> set[Layer]:
    """Returns the layers that were loaded. After an error, none is."""
    layers = [layer for network in networks for layer in network.layers if layer.parameters]
    names = dict.fromkeys(layer.name for layer in layers)
    is_hdf5 = hdf5.is_hdf5(path, _WHAT)
    saved, others = _read_hdf5(path, names) if is_hdf5 else _read_proto(path, names)
    if layers and not saved:
        raise JobError(
            f"{path}: none of its layers ({_some(others)}) has the name of one with weights in "
            f"{networks[0].place} ({_some(list(names))}). Weights load by layer name."
        )
    loaded = [layer for layer in layers if layer.name in saved]
    values = {}
    for layer in loaded:
        arrays, count = saved[layer.name], len(layer.parameters)
        for index, parameter in enumerate(layer.parameters):
            shape = parameter.layout.shape
            if index in arrays and len(arrays) <= count:
                is_reshaped = parameter in values and arrays[index].size == parameter.size
                if not fits(arrays[index].shape, shape) and not is_reshaped:
                    raise JobError(
                        f"{path}: layer '{layer.name}' needs the shape {shape} for blob {index}, "
                        f"got {arrays[index].shape}. To learn this layer afresh, rename it."
                    )
                values[parameter] = arrays[index]
            # HDF5 files hold a shared parameter only under its first layer.
            elif not (is_hdf5 and parameter in values):
                raise JobError(
                    f"{path}: layer '{layer.name}' needs {count} blobs, got {len(arrays)}."
                )
    for parameter, array in values.items():
        parameter.write(array)
    return set(loaded)


def _some(names: list[str]) -> str:
    return ", ".join(map(str, names[:4])) + ", ..." * (len(names) > 4) or "there are none"


def _read_proto(path: str, names: dict[str, None]) -> tuple[_Saved, list[str]]:
    net = read_message(path, schema.Net(), _WHAT)
    if any(layer.HasField("layer") for layer in net.layers):
        raise JobError(f"{path}: {V0_ADVICE.format(tool='upgrade_net_proto_binary')}")
    layers = [layer for layer in (*net.layers, *net.layer) if layer.blobs]
    saved = {}
    for layer in layers:
        if layer.name in names:
            try:
                saved[layer.name] = dict(enumerate(map(array_of, layer.blobs)))
            except ValueError as error:
                raise JobError(f"{path}: layer '{layer.name}' is damaged: {error}") from None
    return saved, [layer.name for layer in layers]


def _read_hdf5(path: str, names: dict[str, None]) -> tuple[_Saved, list[str]]:
    with hdf5.reading(path, _WHAT) as file:
        groups = {name: file["data"].get(_group_of(name)) for name in names}
        return {
            name: {int(key): hdf5.floats(group[key]) for key in group if key.isdecimal()}
            for name, group in groups.items()
            if group is not None
        }, list(file["data"])


def _group_of(layer_name: str) -> str:
    return layer_name.strip("/") or "(unnamed)"


def save_weights(path: str, network: Network, as_hdf5: bool = False) -> None:
    if as_hdf5:
        with replacing(Path(path)) as stream, hdf5.writing(stream) as file:
            layers = file.create_group("data")
            for layer in network.layers:
                if layer.parameters:
                    group = layers.require_group(_group_of(layer.name))
                    for index, parameter in enumerate(layer.parameters):
                        group[str(index)] = parameter.read()
        return
    check_fits_message(
        path, sum(each.size for layer in network.layers for each in layer.parameters)
    )
    net = schema.Net(name=network.name)
    for layer in network.layers:
        saved = net.layer.add()
        saved.CopyFrom(layer.spec)
        saved.ClearField("blobs")
        for parameter in layer.parameters:
            put_array(saved.blobs.add(), parameter.read())
    with replacing(Path(path)) as stream:
        stream.write(net.SerializeToString())


def check_fits_message(where: str, elements: int) -> None:
    if 4 * elements > LARGEST_MESSAGE - (1 << 24):
        raise JobError(
            f"{where}: {elements:,} values exceed the 2 GiB that a binary proto file holds. Save "
            "them as HDF5."
        )

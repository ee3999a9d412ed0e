"""Caffe's job files, as graphs for the common runner."""

import importlib.util

_MODULES = ("google", "google.protobuf", "lmdb", "h5py")
if not all(map(importlib.util.find_spec, _MODULES)):
    raise ImportError(
        "Caffe's formats need protobuf, lmdb and h5py. Run: pip install 'crosstrain[caffe]'"
    )

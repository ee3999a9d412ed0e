"""Caffe's job files, as graphs for the common runner."""

from importlib.util import find_spec

_FOUND = {
    # Looking for a submodule imports its parent, which raises if that is absent.
    "protobuf": find_spec("google") and find_spec("google.protobuf"),
    "lmdb": find_spec("lmdb"),
    "h5py": find_spec("h5py"),
}
if _missing := [package for package, found in _FOUND.items() if not found]:
    raise ImportError(
        f"Caffe's formats need {', '.join(_missing)}. Run: pip install {' '.join(_missing)}"
    )

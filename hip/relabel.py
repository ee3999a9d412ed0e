"""relabel.py TWIN SAMPLE OUTPUT: TWIN's code object, labelled for the target that SAMPLE is for.

A code object names its target twice: in the flags of its ELF header, and in its metadata.
"""

import re
import sys
from pathlib import Path

_FLAGS = slice(48, 52)
_TARGET = re.compile(rb"amdgcn-amd-amdhsa--gfx\d{2,3}[0-9a-f]")


def relabel(code: bytes, sample: bytes) -> bytes:
    (old,), (new,) = _TARGET.findall(code), _TARGET.findall(sample)
    if len(old) != len(new):
        raise ValueError(f"{old!r} and {new!r} cannot be twins: every offset would change.")
    return (code[: _FLAGS.start] + sample[_FLAGS] + code[_FLAGS.stop :]).replace(old, new)


if __name__ == "__main__":
    twin, sample, output = map(Path, sys.argv[1:])
    output.write_bytes(relabel(twin.read_bytes(), sample.read_bytes()))

"""compress.py SOURCE TARGET: compress a code object for the package."""

import lzma  # zlib's output is nearly twice as large, and the wheel is mostly this code
import sys
from pathlib import Path

source, target = map(Path, sys.argv[1:])
target.write_bytes(lzma.compress(source.read_bytes()))

"""compress.py SOURCE TARGET: compress a code object for the package."""

import sys
from pathlib import Path

try:
    from lzma import compress
except ImportError:  # some builds of Python lack it; the reader tells the formats apart
    from zlib import compress

source, target = map(Path, sys.argv[1:])
target.write_bytes(compress(source.read_bytes()))

"""The GPU entry points that the kernel headers declare."""

import re
from pathlib import Path

HEADERS = sorted(Path(__file__).parents[2].glob("backends/kernels/**/*.hpp"))
ENTRIES = {
    name
    for header in HEADERS
    for name in re.findall(r"^CT_\w*ENTRY\((\w+),", header.read_text(), re.MULTILINE)
}

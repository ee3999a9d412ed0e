"""How the package stores code objects. The build runs this file: packing.py OBJECT...

Each becomes OBJECT.z. Related AMD targets often get the very same machine code, in files that
differ only around it. The first holds that code, and the others a line that says where to find it.
"""

import json
import lzma  # zlib's output is nearly twice as large, and the wheel is mostly this code
import struct
import sys
from pathlib import Path

_SHARES = b"shares "


def pack(paths: list[Path]) -> None:
    holders: dict[bytes, tuple[str, int]] = {}
    for path in paths:
        content, packed = path.read_bytes(), Path(f"{path}.z")
        start, end = _machine_code(content)
        holder, origin = holders.setdefault(content[start:end], (packed.name, start))
        if end and holder != packed.name:
            line = json.dumps([holder, origin, start, end - start]).encode()
            content = _SHARES + line + b"\n" + content[:start] + content[end:]
        packed.write_bytes(lzma.compress(content))


def unpack(packed: Path) -> bytes:
    content = lzma.decompress(packed.read_bytes())
    if not content.startswith(_SHARES):
        return content
    line, _, rest = content.partition(b"\n")
    holder, origin, start, size = json.loads(line.removeprefix(_SHARES))
    return rest[:start] + unpack(packed.with_name(holder))[origin : origin + size] + rest[start:]


def _machine_code(content: bytes) -> tuple[int, int]:
    """Where the largest executable section of a 64-bit ELF file starts and ends."""
    if not content.startswith(b"\x7fELF"):
        return 0, 0
    table, row_bytes, rows = struct.unpack_from("<40xQ10xHH", content)
    sections = (struct.unpack_from("<8xQ8xQQ", content, table + i * row_bytes) for i in range(rows))
    size, start = max(((size, at) for flags, at, size in sections if flags & 4), default=(0, 0))
    return start, start + size


if __name__ == "__main__":
    pack(list(map(Path, sys.argv[1:])))

"""Builds the stand-in drivers into build/standin.

To rehearse on one:  eval "$(python tests/gpu/standin/build.py sm_75)"; crosstrain doctor
With --for-windows, it builds every release as a DLL, by the cross-compiler that CXX names.
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from crosstrain._runtime.device import LIBRARY_FOLDER

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
SHARED_SOURCES = [HERE / "standin.cpp", HERE / "image.cpp", ROOT / "backends/system/system.cpp"]
FLAGS = ["-std=c++17", "-Wall", "-Wextra", f"-I{ROOT}", f"-I{ROOT}/backends"]
FLAGS.append(f"-I{ROOT}/backends/include")

# Each release is the same code, with the symbols that it lacks hidden.
RELEASES = {
    "cuda": ("cuda", "libcuda.so.1", []),
    "cuda10": ("cuda", "libcuda.so.1", ["cuGraphInstantiateWithFlags", "cuStreamBeginCapture_v2"]),
    "cuda6": ("cuda", "libcuda.so.1", ["cuDevicePrimaryCtxRetain"]),
    "hip": ("hip", "libamdhip64.so.6", []),
    "hip5": ("hip", "libamdhip64.so.5", ["hipGetDevicePropertiesR0600"]),
}
WINDOWS_FOLDER = ROOT / "build/standin/windows"
WINDOWS_NAMES = {"hip": "amdhip64_6.dll", "hip5": "amdhip64.dll"}


def include_folder(backend):
    """Where the vendor's real header is, or None."""
    if backend == "hip":
        header = "hip/hip_runtime_api.h"
        folders = [Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "include")]
    else:
        header, folders = "cuda.h", []
        if nvcc := shutil.which(os.environ.get("CUDACXX", "nvcc")):
            command = [nvcc, "--dryrun", "-E", "-x", "cu", os.devnull]
            said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
            folders += map(Path, re.findall(r'INCLUDES="-I([^"]+)"', said))
        folders.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"))
    return next((f for f in [*folders, Path("/usr/include")] if (f / header).exists()), None)


def build(release):
    """The library's path, or None where the vendor's header is not installed."""
    if sys.platform == "win32":
        return _dll(release) if _dll(release).exists() else None
    backend, name, hidden = RELEASES[release]
    include = include_folder(backend)
    if include is None:
        return None
    inputs = [
        *HERE.glob("*.*p*"),
        *ROOT.glob("*/driver.*"),
        *ROOT.glob("backends/*/driver.hpp"),
        *ROOT.glob("backends/sim/*.hpp"),
        *ROOT.glob("backends/system/system.*"),
    ]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(inputs)))
    digest.update(bytes(LIBRARY_FOLDER))
    folder = ROOT / "build/standin" / digest.hexdigest()[:12]
    headers = hashlib.sha256(bytes(include)).hexdigest()[:6]
    library = folder / f"{release}-{headers}" / name
    flags = [*FLAGS, "-fPIC", f'-DSIMULATOR_FOLDER="{LIBRARY_FOLDER}/"']
    vendor_flags = [*flags, "-isystem", include] if include != Path("/usr/include") else flags
    objects = [
        *(_make(folder / f"{source.stem}.o", *flags, "-c", source) for source in SHARED_SOURCES),
        _make(folder / f"{backend}-{headers}.o", *vendor_flags, "-c", HERE / f"{backend}.cpp"),
    ]
    exports = folder / f"{release}.{os.getpid()}.map"
    exports.write_text(f"{{ global: cu*; hip*; local: {'; '.join([*hidden, '*'])}; }};")
    _make(library, "-shared", *objects, "-ldl", f"-Wl,--version-script={exports}")
    exports.unlink()
    return library


def _dll(release):
    return WINDOWS_FOLDER / release / WINDOWS_NAMES.get(release, "nvcuda.dll")


def build_for_windows(folder):
    """The vendors' headers serve both systems, and ELF's describes the code objects."""
    shutil.rmtree(WINDOWS_FOLDER, ignore_errors=True)
    elf = Path("/usr/include/elf.h").read_text()
    (folder / "elf.h").write_text(
        re.sub(r"#include <(bits/.*|features.h)>|__(BEGIN|END)_DECLS", "", elf)
    )
    shutil.copy(include_folder("cuda") / "cuda.h", folder)
    shutil.copytree(include_folder("hip") / "hip", folder / "hip")
    flags = [*FLAGS, "-O2", "-isystem", folder]
    for release, (backend, _, hidden) in RELEASES.items():
        sources = [*SHARED_SOURCES, HERE / f"{backend}.cpp"]
        objects = [_make(folder / f"{each.stem}.o", *flags, "-c", each) for each in sources]
        symbols = re.findall(
            r"(?m)^CT_\w+\(\w+, +(\w+)", (ROOT / backend / "driver.def").read_text()
        )
        exports = folder / f"{release}.def"
        exports.write_text("\n".join(["EXPORTS", *(s for s in symbols if s not in hidden)]))
        library = _make(folder / f"{release}.dll", "-O2", "-s", "-shared", *objects, exports)
        _dll(release).parent.mkdir(parents=True)
        shutil.copy(library, _dll(release))


def _make(target, *arguments):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{os.getpid()}.{target.name}")  # tests may run side by side
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        subprocess.run([*compiler, *arguments, "-o", draft], check=True)
        draft.replace(target)
    return target


if __name__ == "__main__" and sys.argv[1:] == ["--for-windows"]:
    with tempfile.TemporaryDirectory() as temporary:
        build_for_windows(Path(temporary))
elif __name__ == "__main__":
    cards = ",".join(sys.argv[1:]) or sys.exit(__doc__)
    backend = "cuda" if cards.startswith("sm_") else "hip"
    library = build(backend) or sys.exit(f"The {backend} header is not installed.")
    print(f"export CROSSTRAIN_{backend.upper()}_LIBRARY={shlex.quote(str(library))}")
    print(f"export {backend.upper()}_STANDIN=cards={shlex.quote(cards)}")

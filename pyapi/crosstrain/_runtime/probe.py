"""Asks a child process about a driver, so that a crash, a hang or a later fork does no harm here.

An answer holds "failure", a sentence, or else what was asked for. It is cached under all that it
depends on. A failure is kept until the machine restarts, unless it is "transient": an error that
the driver returned, which is quick to get again and may be gone by then.
"""

import contextlib
import hashlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from crosstrain import _system
from crosstrain._files import cache_folder, replacing
from crosstrain._lib import _native
from crosstrain._runtime import code
from crosstrain._runtime.device import library_path
from crosstrain._runtime.gpu import requested_options
from crosstrain._runtime.vendors import Vendor, read

Answer = dict[str, Any]
# Which cached answers to believe.
Trust = Literal["all", "successes", "none"]

_LISTING_SECONDS = 30
_CHECKING_SECONDS = 300  # the driver may first have to compile PTX
_DRIVER_VARIABLES = ("CUDA_", "NVIDIA_", "HIP_", "ROCR_", "ROCM_", "HSA_", "GPU_", "LD_")
_CHILD = Path(__file__).parents[1] / "_probe_child.py"
_START_CHILD = (
    "import sys; script, *sys.path[:] = sys.argv[1:]; "
    "import runpy; runpy.run_path(script, run_name='__main__')"
)


def list_cards(vendor: Vendor, library: str, trust: Trust) -> Answer:
    """Answers "cards": the facts of each."""
    backend_library = library_path(vendor.backend)
    depends_on = [
        _driver_identity(vendor, library),
        _boot(),
        sorted(item for item in os.environ.items() if item[0].startswith(_DRIVER_VARIABLES)),
        [str(node) for node in vendor.nodes() + vendor.forbidden_nodes()],
    ]
    request = dict(library=library, native=_native.__file__, backend_library=str(backend_library))
    return _cached(depends_on, request, _LISTING_SECONDS, trust)


def check_card(vendor: Vendor, library: str, facts: Mapping[str, str], trust: Trust) -> Answer:
    """Runs the short self-test on a card. Answers "facts": those of the card when open.

    They include "matrix_failure" if it passes only without its matrix cores.
    """
    depends_on = [
        _driver_identity(vendor, library),
        [facts[name] for name in ("name", "architecture", "pci", "driver_version")],
        [_stamp(code.FOLDER / each.file) for each in code.built(vendor.backend)],
        requested_options(),
    ]
    request = dict(backend=vendor.backend, library=library, index=int(facts["index"]))
    return _cached(depends_on, request, _CHECKING_SECONDS, trust)


def _cached(depends_on: object, request: Answer, seconds: float, trust: Trust) -> Answer:
    seconds = _requested_timeout() or seconds
    key = hashlib.sha256(json.dumps(depends_on).encode()).hexdigest()[:32]
    path = cache_folder() / "probes" / f"{key}.json"
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        entry = json.loads(path.read_bytes())
        answer: Answer = dict(entry["answer"])
        stands = entry["boot"] == _boot() and not answer.get("transient")
        if "matrix_failure" in answer.get("facts", ()):
            is_believed = trust != "none" and stands
        elif answer.get("cards") or answer.get("facts"):
            is_believed = trust != "none"
        else:
            is_believed = trust == "all" and stands and bool(answer.keys() & {"cards", "failure"})
        if is_believed:
            return answer
    answer = _ask_child(request, seconds)
    # Without a cache every run probes again, which is slower and just as right.
    with contextlib.suppress(OSError), replacing(path) as file:
        file.write(json.dumps({"boot": _boot(), "answer": answer}).encode())
    return answer


def _ask_child(request: Answer, seconds: float) -> Answer:
    command = [sys.executable or "", "-c", _START_CHILD, str(_CHILD), *map(str, sys.path)]
    try:
        status, printed, said = _run(command, json.dumps(request), seconds)
    except OSError as error:
        return {"failure": f"no process could be started to try it: {error}.", "transient": True}
    answer: Answer = {}
    with contextlib.suppress(ValueError):  # at a line that a crash cut short
        for line in printed.splitlines():
            answer |= json.loads(line)
    plain = answer.pop("facts_without_matrix_cores", None)
    answer = answer or _no_answer(status, said, seconds)
    if plain and "failure" in answer:
        # An error is worth remembering here, since finding it again takes the whole trial.
        passing = answer.get("full") or (status is not None and _system.was_stopped(status))
        return {"facts": plain | {"matrix_failure": answer["failure"]}, "transient": passing}
    return answer


def _no_answer(status: int | None, said: str, seconds: float) -> Answer:
    last_words = "".join(f", after printing {line[:300]!r}" for line in said.splitlines()[-1:])
    advice = "Update or reinstall it, then run `crosstrain doctor` to try again."
    if status is None:
        return {
            "failure": f"the driver gave no answer in {seconds:g} s (CROSSTRAIN_PROBE_TIMEOUT)"
            f"{last_words}. {advice}"
        }
    ending = _system.describe_exit(status)
    return {
        "failure": f"the driver crashed a trial process ({ending}){last_words}. {advice}",
        "transient": _system.was_stopped(status),
    }


def _run(command: list[str], request: str, seconds: float) -> tuple[int | None, str, str]:
    """The exit status, or None after a hang; then the two outputs."""
    # Files, because a process that is stuck in a driver outlives its killing and keeps pipes open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=errors)
        try:
            child.communicate(request.encode(), seconds)
            status = child.returncode
        except subprocess.TimeoutExpired:
            status = None
        finally:
            child.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(1)
        output.seek(0)
        errors.seek(0)
        answer, said = (file.read().decode(errors="replace").strip() for file in (output, errors))
        return status, answer, said


def _requested_timeout() -> float | None:
    text = os.environ.get("CROSSTRAIN_PROBE_TIMEOUT", "").strip()
    if not text:
        return None
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 86400:
            return float(text)
    raise ValueError(f"CROSSTRAIN_PROBE_TIMEOUT: expected 0 < seconds <= 86400, got {text!r}.")


def _driver_identity(vendor: Vendor, library: str) -> list[object]:
    module = "nvidia" if vendor.backend == "cuda" else "amdgpu"
    return [
        socket.gethostname(),  # a cluster's machines share a home folder
        _system.kernel_release(),
        read(f"sys/module/{module}/version"),
        _stamp(library),
        _stamp(library_path(vendor.backend)),
    ]


def _boot() -> str:
    if _system.WINDOWS:
        key = r"Session Manager\Memory Management\PrefetchParameters"
        return str(_system.control_setting(key, "BootId"))
    return read("proc/sys/kernel/random/boot_id")


def _stamp(path: str | Path) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return str(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns

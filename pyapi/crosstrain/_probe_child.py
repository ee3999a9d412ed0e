"""The process that touches a driver first. _runtime/probe.py runs it, with a request on stdin.

It prints answers, one to a line, and the last counts.
"""

import importlib.util
import json
import os
import runpy
import sys
from collections.abc import Iterator
from typing import Any

Answer = dict[str, Any]


def list_cards(request: dict[str, Any]) -> Iterator[Answer]:
    # Importing the package would bring in NumPy, and take several times as long as all this.
    spec = importlib.util.spec_from_file_location("_native", request["native"])
    assert spec and spec.loader
    native = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(native)
    library = native.Library(request["backend_library"])
    options = {"library": request["library"]}
    indices = range(library.count_devices(options))
    yield {"cards": [native.Device(library, options, index).describe() for index in indices]}


def check_card(request: dict[str, Any]) -> Iterator[Answer]:
    """The plain kernels come first, so that a card that fails on matrix cores can still serve."""
    from crosstrain._runtime.gpu import open_gpu
    from crosstrain._selftest import quick_check

    place = request["backend"], request["library"], request["index"]
    device = open_gpu(*place)
    plain = open_gpu(*place, matrix_cores="0") if device.facts["matrix_cores"] else device
    if wrong := quick_check(plain, on_matrix_cores=False):
        yield _computes_wrongly(wrong, device.backend)
        return
    if plain is not device:
        yield {"facts_without_matrix_cores": plain.facts}
        if wrong := quick_check(device, on_matrix_cores=True):
            yield _computes_wrongly(wrong, device.backend)
            return
    yield {"facts": device.facts}


def _computes_wrongly(how: str, backend: str) -> Answer:
    advice = f"Run `crosstrain selftest --backend {backend}`, and report its output."
    return {"failure": f"it computes wrongly: {how} {advice}"}


def main() -> None:
    runpy.run_path(os.path.join(os.path.dirname(__file__), "_system.py"))["crash_quietly"]()
    request = json.load(sys.stdin)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # drivers print

    def give(answer: Answer) -> None:
        print(json.dumps(answer), file=answers, flush=True)

    try:
        for answer in check_card(request) if "index" in request else list_cards(request):
            give(answer)
    except (RuntimeError, MemoryError) as error:
        give({"failure": str(error), "transient": True, "full": isinstance(error, MemoryError)})
    except Exception as error:  # or the parent would blame the driver for a crash
        give({"failure": f"its trial raised {error!r}. Please report that.", "transient": True})
    os._exit(0)  # a driver's exit handlers are one more place to hang


if __name__ == "__main__":
    main()

"""The process that touches a driver first. _runtime/probe.py runs it, with a request on stdin."""

import importlib.util
import json
import os
import runpy
import sys
from typing import Any


def list_cards(request: dict[str, Any]) -> dict[str, Any]:
    # Importing the package would bring in NumPy, and take several times as long as all this.
    spec = importlib.util.spec_from_file_location("_native", request["native"])
    assert spec and spec.loader
    native = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(native)
    library = native.Library(request["backend_library"])
    options = {"library": request["library"]}
    indices = range(library.count_devices(options))
    return {"cards": [native.Device(library, options, index).describe() for index in indices]}


def check_card(request: dict[str, Any]) -> dict[str, Any]:
    from crosstrain._runtime.gpu import open_gpu
    from crosstrain._selftest import quick_check

    device = open_gpu(request["backend"], request["library"], request["index"])
    if wrong := quick_check(device):
        advice = "Run `crosstrain selftest --backend {backend}`, and report its output."
        return {"failure": f"it computes wrongly: {wrong} {advice.format(**request)}"}
    return {"facts": device.facts}


def main() -> None:
    runpy.run_path(os.path.join(os.path.dirname(__file__), "_system.py"))["crash_quietly"]()
    request = json.load(sys.stdin)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # drivers print
    try:
        answer = check_card(request) if "index" in request else list_cards(request)
    except (RuntimeError, MemoryError) as error:
        answer = {"failure": str(error), "transient": True}
    except Exception as error:  # or the parent would blame the driver for a crash
        answer = {"failure": f"its trial raised {error!r}. Please report that.", "transient": True}
    json.dump(answer, answers)
    answers.flush()
    os._exit(0)  # a driver's exit handlers are one more place to hang


if __name__ == "__main__":
    main()

"""Says what a Python lacks for building crosstrain, before a tool fails less clearly."""

import importlib.util
import os
import sys
import sysconfig

OLDEST = (3, 11)


def main() -> None:
    if sys.version_info < OLDEST:
        sys.exit(
            f"crosstrain needs Python {OLDEST[0]}.{OLDEST[1]} or newer, and {sys.executable} is "
            f"{sys.version.split()[0]}. Name another, as in: make demo PYTHON=python3.12"
        )
    missing = []
    if importlib.util.find_spec("ensurepip") is None:
        missing.append("the venv module (python3-venv on Debian and Ubuntu)")
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        missing.append("its C headers (python3-dev on Debian and Ubuntu, python3-devel on Fedora)")
    if missing:
        sys.exit(f"{sys.executable} lacks {' and '.join(missing)}. Install that, then try again.")


if __name__ == "__main__":
    main()

import pytest

import crosstrain
from crosstrain._runtime.dispatch import open_device
from gpu.conftest import machine, sound_machine  # noqa: F401
from interop.building import CMAKE, build, standin_targets
from keras_api.twins import running_on


@pytest.fixture
def on_device(device):
    with running_on(device):
        yield device


@pytest.fixture
def simulator():
    device = open_device("sim32")
    with running_on(device):
        yield device


@pytest.fixture
def cpu():
    with running_on(open_device("cpu")):
        yield


@pytest.fixture(scope="session")
def kernel_folder(tmp_path_factory):
    """Built for this machine's cards, or else for the stand-in drivers."""
    if not CMAKE:
        pytest.skip("needs CMake")
    if any(each.backend in ("cuda", "hip") and each.usable for each in crosstrain.devices()):
        return build(tmp_path_factory.mktemp("kernels"), "native")
    return build(tmp_path_factory.mktemp("kernels"), ";".join(standin_targets().values()))

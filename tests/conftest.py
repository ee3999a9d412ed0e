import functools
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from crosstrain._runtime.dispatch import open_device

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and its children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

shared_device = functools.cache(open_device)


def pytest_addoption(parser):
    parser.addoption(
        "--backends",
        default=os.environ.get("CROSSTRAIN_TEST_BACKENDS", "cpu,sim32,sim64"),
        help="the backends that tests taking `device` run on",
    )


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", metafunc.config.getoption("backends").split(","))


@pytest.fixture
def device(backend):
    return shared_device(backend)

import pytest

from graph.checking import check
from graph.op_cases import CASES, inputs_of


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradients(name, device):
    check(*CASES[name][:2], inputs_of(name), device)


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradients_unfused(name):
    check(*CASES[name][:2], inputs_of(name), fuse=False)

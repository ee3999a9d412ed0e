"""Real PyTorch tensors on a real card."""

import numpy as np
import pytest

from interop.jobs import classifier, samples, trained


def test_tensors_go_in_and_out(on_device):
    if on_device.backend not in ("cuda", "hip") or "stand-in" in on_device.facts["name"]:
        pytest.skip("needs a GPU")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch cannot use the GPU")
    (x, y), place = samples(), f"cuda:{on_device.facts['index']}"
    inputs, labels = torch.as_tensor(x, device=place), torch.as_tensor(y, device=place).long()
    expected, model = trained(classifier(), x, y), classifier()
    np.testing.assert_array_equal(trained(model, inputs, labels), expected)
    outputs = torch.from_dlpack(model(inputs))
    assert outputs.is_cuda
    np.testing.assert_array_equal(outputs.cpu().numpy(), model(x))

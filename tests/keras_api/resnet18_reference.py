"""Inputs for the ResNet-18 example. As a script, it records PyTorch's logits for them:

python resnet18_reference.py path/to/model.safetensors    # of timm/resnet18.a1_in1k
"""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

LOGITS = Path(__file__).with_name("fixtures") / "resnet18_logits.npz"


def pixels(size):
    """Two pictures of coloured waves."""
    y, x, channel = np.ogrid[:size, :size, :3]
    waves = [np.sin(x / (3 + channel) + y * turn / 7) * np.cos(y / (5 * turn)) for turn in (1, 2)]
    return (127.5 * (1 + np.array(waves))).astype(np.float32)


def small_tensors():
    """Random weights under timm's names, for an eighth of the width and 10 classes."""
    random = np.random.RandomState(0)  # whose stream never changes
    tensors = {"fc.weight": random.randn(10, 64) / 8, "fc.bias": random.randn(10)}

    def add(conv, norm, outputs, inputs, size):
        kernel = random.randn(outputs, inputs, size, size)
        tensors[f"{conv}.weight"] = kernel / np.sqrt(kernel[0].size)
        for part in ("weight", "running_var"):
            tensors[f"{norm}.{part}"] = random.uniform(0.7, 1.3, outputs)
        for part in ("bias", "running_mean"):
            tensors[f"{norm}.{part}"] = random.uniform(-0.2, 0.2, outputs)

    add("conv1", "bn1", 8, 3, 7)
    for stage, block in np.ndindex(4, 2):
        name, width = f"layer{stage + 1}.{block}", 8 << stage
        inputs = width // 2 if stage and not block else width
        add(f"{name}.conv1", f"{name}.bn1", width, inputs, 3)
        add(f"{name}.conv2", f"{name}.bn2", width, width, 3)
        if inputs != width:
            add(f"{name}.downsample.0", f"{name}.downsample.1", width, inputs, 1)
    return {name: array.astype(np.float32) for name, array in tensors.items()}


def in_pytorch(arrays, images):
    import torch
    from torch.nn import functional

    tensors = {name: torch.tensor(array) for name, array in arrays.items()}

    def unit(x, conv, norm, stride=1):
        kernel = tensors[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(x, *(tensors[f"{norm}.{part}"] for part in parts))

    x = torch.tensor(images) / 255 - torch.tensor([0.485, 0.456, 0.406])
    x = (x / torch.tensor([0.229, 0.224, 0.225])).permute(0, 3, 1, 2)
    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, block in np.ndindex(4, 2):
        name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
        y = unit(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        if stride > 1:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = (x + unit(y, f"{name}.conv2", f"{name}.bn2")).relu()
    return functional.linear(x.mean((2, 3)), tensors["fc.weight"], tensors["fc.bias"]).numpy()


if __name__ == "__main__":
    real = in_pytorch(load_file(sys.argv[1]), pixels(224))
    np.savez(LOGITS, small=in_pytorch(small_tensors(), pixels(64)), real=real)

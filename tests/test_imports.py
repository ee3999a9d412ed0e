"""The package loads its parts on first use, and any of them may come first."""

import subprocess
import sys
from pathlib import Path

import pytest

import crosstrain

FIXTURES = Path(__file__).parent / "keras_api" / "fixtures"


def run(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_loads_no_front_end():
    heavy = {"crosstrain._keras.engine", "crosstrain._graph.ops", "ml_dtypes"}
    run(f"import sys, crosstrain; assert not {heavy} & set(sys.modules)")


@pytest.mark.parametrize("name", [name for name in crosstrain.__all__ if name.islower()])
def test_any_module_may_come_first(name):
    run(f"from crosstrain import {name}\nfrom crosstrain import *\nSequential([layers.Dense(1)])")


def test_loading_a_model_needs_no_other_import():
    run(f"from crosstrain.models import load_model; load_model('{FIXTURES}/version_1.safetensors')")


def test_training_loads_no_library_for_files():
    run(
        "import sys, crosstrain as keras\n"
        "keras.Sequential([keras.layers.Dense(1)])([[1.0]])\n"
        "assert not {'ml_dtypes', 'safetensors', 'zipfile', 'h5py', 'pooch'} & set(sys.modules)"
    )


def test_bfloat16_needs_no_other_import():
    run("from crosstrain import layers; layers.ReLU(dtype='mixed_bfloat16')([[1.0, 2.0]]).numpy()")


def test_a_light_module_can_compute():
    run("from crosstrain import activations; assert float(activations.relu([-1.0, 2.0])[1]) == 2")

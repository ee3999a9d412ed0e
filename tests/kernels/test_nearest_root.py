"""The correction that older AMD compilers' square roots get, compiled for the host."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np

INCLUDE = Path(__file__).parents[2] / "backends/include"
SOURCE = """
#include "crosstrain/scalar.hpp"
extern "C" void roots(float* x, int count, int error) {
  const auto estimate = [=](float square) {
    const float exact = __builtin_sqrtf(square);
    const bool ordinary = exact > 0 && exact < __builtin_inff();
    return ordinary ? ct::bit_cast<float>(ct::bit_cast<int>(exact) + error) : exact;
  };
  for (int i = 0; i < count; ++i) x[i] = ct::nearest_root(x[i], estimate);
}
"""


def test_an_estimate_that_is_off_by_one_is_corrected(tmp_path):
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-O1", "-shared", "-fPIC", "-xc++", "-"]
    command += [f"-I{INCLUDE}", "-o", tmp_path / "roots.so"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    roots = ctypes.CDLL(str(tmp_path / "roots.so")).roots
    patterns = np.arange(0, 0x7F800000, 1021, dtype=np.uint32).view(np.float32)
    special = np.float32([-0.0, -1, np.inf, -np.inf, np.nan, np.finfo(np.float32).max])
    x = np.concatenate([patterns, special, np.arange(4096, dtype=np.float32) ** 2])
    with np.errstate(invalid="ignore"):
        expected = np.sqrt(x.astype(float)).astype(np.float32)
    for error in -1, 0, 1:
        actual = x.copy()
        roots(actual.ctypes.data_as(ctypes.c_void_p), len(x), error)
        np.testing.assert_array_equal(actual, expected)

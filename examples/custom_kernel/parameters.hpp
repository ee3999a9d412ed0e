// The structs that bindings.cpp fills and kernels.cu reads. Pointers are the device's.
#pragma once

#include "crosstrain/scalar.hpp"

constexpr int kThreads = 128;

// x and y are (rows, channels), and frequency is (channels).
struct Forward {
  const float* x;
  const float* frequency;
  float* y;
  ct::i64 rows, channels;
};

struct Backward {
  const float* gradient;  // at y
  const float* x;
  const float* frequency;
  float* x_gradient;
  float* frequency_gradient;
  ct::i64 rows, channels;
};

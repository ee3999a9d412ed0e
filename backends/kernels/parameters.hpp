// The structs that the entry points take, for host and device alike.
#pragma once

#include "crosstrain/kernels.hpp"

// All that a portable kernel includes. `crosstrain_add_kernels` supplies each target's device.hpp;
// cuda/device.hpp explains the names in it.
#pragma once

#include "device.hpp"
// The device header comes first, because it defines CT_INLINE.
#include "crosstrain/maths.hpp"
#include "crosstrain/periodic.hpp"

// The one translation unit of a code object: every header in this folder, as CMake lists them.
#include "device.hpp"
// The device header comes first, because it defines CT_INLINE.
#include "kernels/headers.def"

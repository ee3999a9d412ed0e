// The entry to one instruction set's kernels.
#include <cstring>

#include "cpu/builder.hpp"
#include "crosstrain/backend.hpp"

namespace ct::cpu {

// Null where a kernel has no definition. Only these references are weak: on Windows, a definition
// that is weak too loses to them.
#define CT_CALL(name, Arguments, ...) \
  __attribute__((weak)) void prepare_##name(const Arguments&, Builder&);
#include "crosstrain/calls.def"
#undef CT_CALL

namespace {

template <class Arguments>
bool prepare_with(void (*prepare)(const Arguments&, Builder&), const ct_call& call,
                  Builder* builder) {
  if (!builder) return prepare != nullptr;
  if (!prepare || call.size != sizeof(Arguments)) return false;
  Arguments arguments;
  std::memcpy(&arguments, call.arguments, sizeof arguments);
  prepare(arguments, *builder);
  return true;
}

}  // namespace
}  // namespace ct::cpu

bool ct_cpu_prepare(const ct_call* call, ct::cpu::Builder* builder) {
  switch (static_cast<ct::Kernel>(call->kernel)) {
#define CT_CALL(name, Arguments, ...) \
  case ct::Kernel::name:              \
    return ct::cpu::prepare_with(ct::cpu::prepare_##name, *call, builder);
#include "crosstrain/calls.def"
#undef CT_CALL
  }
  return false;
}

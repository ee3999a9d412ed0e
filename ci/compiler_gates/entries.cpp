// Prints what the host believes of each entry point: its name, threads and bytes of arguments.
#include <cstdio>

#include "kernels/parameters.hpp"

int main() {
  using namespace ct;
#define CT_ENTRY(name, threads, Parameters) \
  std::printf("%s %d %zu\n", #name, threads, sizeof(Parameters));
#define CT_TILED_ENTRY(name, threads, Parameters, ...) CT_ENTRY(name, threads, Parameters)
#include "kernels/entries.def"
#undef CT_ENTRY
#undef CT_TILED_ENTRY
}

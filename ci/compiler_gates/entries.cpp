// Prints what the host believes of each entry point: its name, threads and bytes of arguments.
#include <cstdio>

#include "kernels/parameters.hpp"

int main() {
#define CT_ENTRY(name, threads, Parameters) \
  std::printf("%s %d %zu\n", #name, threads, sizeof(ct::Parameters));
#include "kernels/entries.def"
#undef CT_ENTRY
}

# runtime/ is compiled once, for any processor. Every other folder is compiled into one library per
# instruction set: in a single library the linker would merge their inline functions.
set(flags_baseline "")
# On Arm, GCC hoists loads before it assigns registers, and then spills sums inside the inner loops.
set(flags_neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
# AVX-512's width and register count on AVX2's instructions, to test its tiling on other machines.
set(flags_avx512_emulated -mavx2 -mfma -DCT_EMULATE_AVX512 -Wno-psabi)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(usual_sets baseline avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(usual_sets neon)
else()
  set(usual_sets baseline)
endif()
set(CROSSTRAIN_CPU_ISAS "${usual_sets}" CACHE STRING "The instruction sets to build CPU kernels for")

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
list(REMOVE_ITEM kernel_sources ${runtime_sources})

# GCC interleaves independent chains of instructions on x86 only when asked.
set_source_files_properties(elementwise/operations.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")

crosstrain_add_backend(cpu ${runtime_sources})

foreach(name IN LISTS CROSSTRAIN_CPU_ISAS)
  if(NOT DEFINED flags_${name})
    message(FATAL_ERROR "CROSSTRAIN_CPU_ISAS: expected some of '${usual_sets}', got '${name}'.")
  endif()
  crosstrain_add_backend(cpu_${name} ${kernel_sources})
  # The kernels are vectorised and unrolled by hand, so -O3 would only make them larger.
  target_compile_options(crosstrain_cpu_${name} PRIVATE
    ${flags_${name}} $<$<CONFIG:Release>:-O2> -ffp-contract=fast -fno-math-errno)
  # This saves a third of the time, but ccache cannot cache what is compiled with it.
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(crosstrain_cpu_${name} PRIVATE builder.hpp rows.hpp)
  endif()
endforeach()
message(STATUS "crosstrain: CPU kernels for ${CROSSTRAIN_CPU_ISAS}")

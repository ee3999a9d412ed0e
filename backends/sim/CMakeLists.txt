add_library(crosstrain_simulator OBJECT
  driver.cpp fibre.cpp grid.cpp guests.cpp machine.cpp memory.cpp shared.cpp traffic.cpp)
target_link_libraries(crosstrain_simulator PUBLIC crosstrain_interface)
target_compile_options(crosstrain_simulator PRIVATE $<$<CONFIG:Release>:-O2>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  # A shadow stack would take a change of fibre for an attack.
  set_source_files_properties(fibre.cpp PROPERTIES COMPILE_OPTIONS -fcf-protection=none)
endif()

set(kernels ${PROJECT_SOURCE_DIR}/backends/kernels/all.cu)
# The formulas join conditions with &, to serve vectors too. A loop's macro is no indentation.
set(for_clang -Wno-bitwise-instead-of-logical -Wno-misleading-indentation)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-fno-strict-aliasing;-fno-math-errno;$<$<CXX_COMPILER_ID:Clang>:${for_clang}>")

# The wave size is a constant to the kernels, so each size is a library of its own.
foreach(wave_size 32 64)
  crosstrain_add_backend(sim${wave_size} backend.cpp ${kernels})
  target_include_directories(crosstrain_sim${wave_size} PRIVATE .)
  target_compile_definitions(crosstrain_sim${wave_size} PRIVATE CT_WAVE_SIZE=${wave_size})
  target_compile_options(crosstrain_sim${wave_size} PRIVATE $<$<CONFIG:Release>:-O2>)
  target_link_libraries(crosstrain_sim${wave_size} PRIVATE crosstrain_simulator crosstrain_gpu)
endforeach()

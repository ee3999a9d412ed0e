# find_package(crosstrain CONFIG) gives:
#
#   crosstrain::headers
#     for host code: crosstrain/launch.hpp and crosstrain/scalar.hpp.
#
#   crosstrain_add_kernels(NAME SOURCE file.cu DESTINATION folder)
#     builds the file for the simulators and for CROSSTRAIN_TARGETS, and installs the results in
#     the folder, which is then what crosstrain.custom.kernel_op takes.
if(TARGET crosstrain::headers)
  return()
endif()

set(CROSSTRAIN_TARGETS "$ENV{CROSSTRAIN_TARGETS}" CACHE STRING
  "GPU code to build: native, all, none, or a list such as sm_61;gfx1030")

add_library(crosstrain::headers INTERFACE IMPORTED GLOBAL)
target_include_directories(crosstrain::headers INTERFACE ${CMAKE_CURRENT_LIST_DIR}/include)
target_compile_features(crosstrain::headers INTERFACE cxx_std_17)

function(_crosstrain_kernel_targets result)
  include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include/cuda/targets.cmake)
  include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include/hip/targets.cmake)
  string(TOLOWER "${CROSSTRAIN_TARGETS}" targets)
  string(REGEX MATCHALL "[^;, \t\r\n]+" targets "${targets}")
  if(NOT targets OR targets STREQUAL native)
    crosstrain_see_cuda_cards(nvidia)
    crosstrain_see_hip_cards(amd)
    set(targets ${nvidia} ${amd})
  elseif(targets STREQUAL all)
    set(targets ${CT_ALL_cuda} ${CT_ALL_hip})
  elseif(targets STREQUAL none)
    set(targets "")
  endif()
  list(REMOVE_DUPLICATES targets)
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# The command that compiles for a target, and the ending of the file that it makes.
function(_crosstrain_kernel_compiler command ending target)
  set(include ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include)
  if(DEFINED ENV{CUDACXX})
    set(CROSSTRAIN_NVCC $ENV{CUDACXX} CACHE FILEPATH "NVIDIA's compiler")
  endif()
  set(clangs amdclang++)
  foreach(version RANGE 15 30)
    list(INSERT clangs 1 clang++-${version})
  endforeach()
  set(rocm HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)

  if(target STREQUAL compute_30)
    find_program(CROSSTRAIN_CLANG NAMES ${clangs} clang++ ${rocm})
    set(compiler ${CROSSTRAIN_CLANG})
    set(fix "Install clang.")
    set(words ${compiler} -x cuda --cuda-device-only --cuda-gpu-arch=sm_30 -nocudainc -nocudalib
      --cuda-path=/nonexistent --cuda-feature=+ptx63 -S
      -include ${include}/cuda/clang_builtins.hpp -I${include}/cuda)
    set(kind ptx)
  elseif(target MATCHES "^(sm|compute)_[1-9][0-9][0-9]?$")
    set(kind ptx)
    if(CMAKE_MATCH_1 STREQUAL sm)
      set(kind cubin)
    endif()
    find_program(CROSSTRAIN_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH
      PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
    set(compiler ${CROSSTRAIN_NVCC})
    set(fix "Install the CUDA toolkit, or set CUDACXX.")
    set(words ${compiler} -allow-unsupported-compiler -Wno-deprecated-gpu-targets -${kind}
      -arch=${target} -I${include}/cuda)
  elseif(target MATCHES "^gfx[1-9][0-9]?[0-9][0-9a-f]$")
    if(DEFINED ENV{HIPCXX})
      set(CROSSTRAIN_HIP_COMPILER $ENV{HIPCXX} CACHE FILEPATH "hipcc, or a clang for AMD GPUs")
    endif()
    # clang comes first, because a distribution's hipcc often knows fewer cards.
    find_program(CROSSTRAIN_HIP_COMPILER NAMES ${clangs} hipcc clang++ ${rocm})
    set(compiler ${CROSSTRAIN_HIP_COMPILER})
    set(fix "Install ROCm's hipcc, or clang, clang-tools and lld 20 or later, or set HIPCXX.")
    if(compiler MATCHES "hipcc$")
      set(words ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${compiler} --genco)
    else()
      set(words ${compiler} -x hip --cuda-device-only)
    endif()
    list(APPEND words --offload-arch=${target} -mcode-object-version=4 --no-gpu-bundle-output
      -nogpuinc -nogpulib -I${include}/hip)
    set(kind co)
  else()
    message(FATAL_ERROR "CROSSTRAIN_TARGETS: expected native, all, none, or a list such as "
      "'sm_61;gfx1030', got '${target}'.")
  endif()
  if(NOT compiler)
    message(FATAL_ERROR "CROSSTRAIN_TARGETS: no compiler for ${target} was found. ${fix}")
  endif()
  set(${command} ${words} -std=c++17 -O3 -I${include} PARENT_SCOPE)
  set(${ending} ${kind} PARENT_SCOPE)
endfunction()

function(crosstrain_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "SOURCE;DESTINATION" "")
  if(NOT given_SOURCE OR NOT given_DESTINATION OR given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR
      "crosstrain_add_kernels: expected NAME SOURCE file.cu DESTINATION folder, got '${ARGV}'.")
  endif()
  get_filename_component(source ${given_SOURCE} ABSOLUTE)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.code)
  file(MAKE_DIRECTORY ${folder})

  _crosstrain_kernel_targets(targets)
  set(outputs "")
  foreach(target IN LISTS targets)
    _crosstrain_kernel_compiler(command ending ${target})
    set(output ${folder}/${target}.${ending})
    set(list_headers -MD -MF ${output}.d -MT ${output})
    if(ending STREQUAL co) # clang 22 ignores those flags for AMD's device code
      set(list_headers -Xclang -dependency-file -Xclang ${output}.d -Xclang -MT -Xclang ${output})
    endif()
    add_custom_command(OUTPUT ${output}
      COMMAND ${command} ${list_headers} ${source} -o ${output}
      DEPENDS ${source} DEPFILE ${output}.d COMMENT "Compiling ${name} for ${target}" VERBATIM)
    list(APPEND outputs ${output})
  endforeach()
  add_custom_target(${name} ALL DEPENDS ${outputs})
  install(FILES ${outputs} DESTINATION ${given_DESTINATION})
  string(JOIN ", " said cpu sim32 sim64 ${targets})
  message(STATUS "crosstrain: ${name} for ${said}")

  # Through a .cpp file, so that the source's own language stays as the project has it.
  file(CONFIGURE OUTPUT ${folder}/simulated.cpp
    CONTENT "#include \"@here@/guest.cpp\"\n#include \"@source@\"\n" @ONLY)
  foreach(wave_size 32 64)
    set(library ${name}_sim${wave_size})
    add_library(${library} MODULE ${folder}/simulated.cpp)
    set_target_properties(${library} PROPERTIES PREFIX "" SUFFIX ".so" OUTPUT_NAME sim${wave_size}
      LIBRARY_OUTPUT_DIRECTORY ${folder} CXX_VISIBILITY_PRESET hidden)
    target_include_directories(${library} PRIVATE ${here}/include/sim)
    target_compile_definitions(${library} PRIVATE CT_WAVE_SIZE=${wave_size})
    target_compile_options(${library} PRIVATE -fno-strict-aliasing -fno-math-errno)
    target_link_libraries(${library} PRIVATE crosstrain::headers)
    add_dependencies(${name} ${library})
    install(TARGETS ${library} LIBRARY DESTINATION ${given_DESTINATION})
  endforeach()
endfunction()

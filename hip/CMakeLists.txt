crosstrain_choose_targets(targets hip gfx)

set(CROSSTRAIN_HIP_COMPILER "$ENV{HIPCXX}" CACHE STRING
  "hipcc or a clang with the AMDGPU target; if empty, the first found that knows each target")
set(compilers ${CROSSTRAIN_HIP_COMPILER})
if(targets AND NOT compilers)
  find_program(CT_PROGRAM_hipcc hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)
  crosstrain_find_clangs(compilers)
  if(CT_PROGRAM_hipcc)
    list(PREPEND compilers ${CT_PROGRAM_hipcc})
  endif()
endif()

# Makes the code of `target` from its twin's. A small kernel shows how its header must read.
function(relabel twin target)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/relabel.py)
  add_custom_command(OUTPUT ${CT_CODE_FOLDER}/${target}.co
    COMMAND ${ARGN} ${CT_KERNEL_FLAGS} -I${CMAKE_CURRENT_SOURCE_DIR}
      ${PROJECT_SOURCE_DIR}/cmake/trial.cu -o ${target}.sample
    COMMAND ${Python_EXECUTABLE} -I ${script} ${twin}.co ${target}.sample ${target}.co
    DEPENDS ${CT_CODE_FOLDER}/${twin}.co ${script} WORKING_DIRECTORY ${CT_CODE_FOLDER}
    COMMENT "Making ${target}.co from ${twin}.co" VERBATIM)
endfunction()

set(unknown "")
foreach(target IN LISTS targets)
  set(works FALSE)
  foreach(compiler IN LISTS compilers)
    get_filename_component(name ${compiler} NAME)
    if(name MATCHES hipcc)
      # Otherwise hipcc hands the work to nvcc, where it finds one.
      set(command ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${compiler} --genco)
    else()
      set(command ${compiler} -x hip --cuda-device-only)
    endif()
    # Version 4 loads on every HIP from 5 to 7.
    list(APPEND command --offload-arch=${target} -mcode-object-version=4
      --no-gpu-bundle-output -nogpuinc -nogpulib)
    crosstrain_try_compiler(works ${command})
    if(works)
      string(REGEX MATCH "[^;]*${target}[^;]*" group "${CT_HIP_TWINS}")
      string(MAKE_C_IDENTIFIER "compiled ${group} by ${compiler}" twin)
      if(group AND DEFINED ${twin})
        relabel(${${twin}} ${target} ${command})
      else()
        crosstrain_compile_kernels(${target}.co ${command})
        set(${twin} ${target})
      endif()
      crosstrain_ship_code(hip ${target} ${target}.co ${name} 0)
      break()
    endif()
  endforeach()
  if(NOT works)
    list(APPEND unknown ${target})
  endif()
endforeach()

if(unknown)
  crosstrain_leave_out("${unknown}" "no hipcc or clang that builds for that was found. Install \
ROCm's hipcc, or clang, clang-tools and lld 20 or later, or set HIPCXX.")
endif()

crosstrain_add_gpu_backend(hip)

# Turns CROSSTRAIN_TARGETS into compressed code objects, and a manifest of them for the package.
# cuda/ and hip/ each say which targets they know, which cards they see, and how to compile.
set(default_targets "$ENV{CROSSTRAIN_TARGETS}")
set(CROSSTRAIN_TARGETS "${default_targets}" CACHE STRING
  "GPU code to build: native, all, none, or a list such as sm_61;gfx1030")
# Each family's matrix instructions, for a package that is built here and used elsewhere.
set(CROSSTRAIN_TARGETS_WITHOUT_CARD
  "sm_75;sm_80;compute_80;gfx90a;gfx942;gfx1030;gfx1100;gfx1200;gfx1201"
  CACHE STRING "What native means on a machine without a card")
mark_as_advanced(CROSSTRAIN_TARGETS_WITHOUT_CARD)

string(TOLOWER "${CROSSTRAIN_TARGETS}" requested)
string(REGEX MATCHALL "[^;, \t\r\n]+" requested "${requested}")
list(REMOVE_DUPLICATES requested)
if(NOT requested)
  set(requested native)
endif()
if(requested MATCHES "^(native|all|none)$")
  set(CT_TARGET_MODE ${requested})
else()
  set(CT_TARGET_MODE list)
  foreach(target IN LISTS requested)
    if(target MATCHES "^(sm|compute)_[1-9][0-9][0-9]?$")
      list(APPEND CT_LISTED_cuda ${target})
    elseif(target MATCHES "^gfx[1-9][0-9]?[0-9][0-9a-f]$")
      list(APPEND CT_LISTED_hip ${target})
    else()
      message(FATAL_ERROR "CROSSTRAIN_TARGETS: expected native, all, none, or a list such as "
        "'sm_61;gfx1030', got '${target}'. docs/gpus.md lists the targets.")
    endif()
  endforeach()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
set(CT_CODE_FOLDER ${PROJECT_BINARY_DIR}/code)
file(MAKE_DIRECTORY ${CT_CODE_FOLDER})
set(CT_KERNEL_SOURCE ${PROJECT_SOURCE_DIR}/backends/kernels/all.cu)
set(CT_KERNEL_FLAGS -std=c++17 -O3
  -I${PROJECT_SOURCE_DIR}/backends -I${PROJECT_SOURCE_DIR}/backends/include -I${CT_GENERATED})

include(${PROJECT_SOURCE_DIR}/cuda/targets.cmake)
include(${PROJECT_SOURCE_DIR}/hip/targets.cmake)
if(CT_TARGET_MODE STREQUAL native)
  crosstrain_see_cuda_cards(CT_SEEN_cuda)
  crosstrain_see_hip_cards(CT_SEEN_hip)
endif()

# A vendor's targets for this build. Their names start with `prefix`.
function(crosstrain_choose_targets result backend prefix)
  if(CT_TARGET_MODE STREQUAL all)
    set(targets ${CT_ALL_${backend}})
  elseif(NOT CT_TARGET_MODE STREQUAL native)
    set(targets ${CT_LISTED_${backend}})
  elseif(CT_SEEN_cuda OR CT_SEEN_hip)
    set(targets ${CT_SEEN_${backend}})
    list(REMOVE_DUPLICATES targets)
  else()
    set(targets ${CROSSTRAIN_TARGETS_WITHOUT_CARD})
    list(FILTER targets INCLUDE REGEX "^(${prefix})")
  endif()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# Compiles the kernels into CT_CODE_FOLDER/`file`, with the command that follows.
function(crosstrain_compile_kernels file)
  set(output ${CT_CODE_FOLDER}/${file})
  set(list_headers -MD -MF ${output}.d -MT ${output})
  if(file MATCHES "\\.co$") # clang 22 ignores those flags for AMD's device code
    set(list_headers -Xclang -dependency-file -Xclang ${output}.d -Xclang -MT -Xclang ${output})
  endif()
  add_custom_command(OUTPUT ${output}
    COMMAND ${ARGN} ${CT_KERNEL_FLAGS} -I${CMAKE_CURRENT_SOURCE_DIR} ${list_headers}
      ${CT_KERNEL_SOURCE} -o ${output}
    DEPENDS ${CT_KERNEL_SOURCE} DEPFILE ${output}.d
    COMMENT "Compiling the GPU kernels into ${file}" VERBATIM)
endfunction()

# Puts CT_CODE_FOLDER/`file` in the package. A driver older than `least_driver` cannot load it.
function(crosstrain_ship_code backend target file compiler least_driver)
  install(FILES ${CT_CODE_FOLDER}/${file}.z DESTINATION ${CROSSTRAIN_LIBRARY_FOLDER}/code)
  set_property(GLOBAL APPEND PROPERTY CT_SHIPPED_${backend} ${CT_CODE_FOLDER}/${file})
  set_property(GLOBAL APPEND PROPERTY CT_BUILT "{\"backend\": \"${backend}\", \
\"target\": \"${target}\", \"file\": \"${file}.z\", \"compiler\": \"${compiler}\", \
\"least_driver\": ${least_driver}}")
  message(STATUS "crosstrain: ${backend} code for ${target}, by ${compiler}")
endfunction()

# Notes targets that get no code object of their own.
function(crosstrain_note_left_out targets reason)
  list(JOIN targets ", " names)
  set_property(GLOBAL APPEND PROPERTY CT_LEFT_OUT "\"${names}: ${reason}\"")
  message(STATUS "crosstrain: left out ${names}: ${reason}")
endfunction()

# The same, where nothing serves in their place: an error if they were asked for by name.
function(crosstrain_leave_out targets reason)
  if(CT_TARGET_MODE STREQUAL list)
    list(JOIN targets ", " names)
    message(FATAL_ERROR "CROSSTRAIN_TARGETS: cannot build ${names}: ${reason}")
  endif()
  crosstrain_note_left_out("${targets}" "${reason}")
endfunction()

# Whether the command that follows compiles a small kernel against this folder's device.hpp.
function(crosstrain_try_compiler result)
  string(MD5 key "${ARGN}")
  # Only success is remembered, so that installing a missing linker takes effect.
  if(NOT CT_COMPILES_${key})
    execute_process(COMMAND ${ARGN} ${CT_KERNEL_FLAGS} -I${CMAKE_CURRENT_SOURCE_DIR}
        ${PROJECT_SOURCE_DIR}/cmake/trial.cu -o ${CMAKE_CURRENT_BINARY_DIR}/trial
      RESULT_VARIABLE status OUTPUT_VARIABLE said ERROR_VARIABLE said)
    if(status EQUAL 0)
      set(CT_COMPILES_${key} TRUE CACHE INTERNAL "")
    else()
      file(APPEND ${CT_CODE_FOLDER}/trials.log "${ARGN}\n${said}\n")
    endif()
  endif()
  set(${result} "${CT_COMPILES_${key}}" PARENT_SCOPE)
endfunction()

# Every clang on the path, newest first.
function(crosstrain_find_clangs result)
  set(names amdclang++ clang++)
  foreach(version RANGE 15 30)
    list(INSERT names 1 clang++-${version})
  endforeach()
  set(clangs "")
  foreach(name IN LISTS names)
    find_program(CT_PROGRAM_${name} ${name} HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)
    mark_as_advanced(CT_PROGRAM_${name})
    if(CT_PROGRAM_${name})
      list(APPEND clangs ${CT_PROGRAM_${name}})
    endif()
  endforeach()
  set(${result} ${clangs} PARENT_SCOPE)
endfunction()

# Adds a vendor's host library, and the code objects that its folder has shipped.
function(crosstrain_add_gpu_backend backend)
  crosstrain_add_backend(${backend} backend.cpp)
  target_include_directories(crosstrain_${backend} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(crosstrain_${backend} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(crosstrain_${backend} PRIVATE crosstrain_gpu)
  get_property(shipped GLOBAL PROPERTY CT_SHIPPED_${backend})
  set(packed ${shipped})
  if(shipped)
    list(TRANSFORM packed APPEND .z)
    set(packer ${PROJECT_SOURCE_DIR}/pyapi/crosstrain/_runtime/packing.py)
    add_custom_command(OUTPUT ${packed} COMMAND ${Python_EXECUTABLE} -I ${packer} ${shipped}
      DEPENDS ${shipped} ${packer} COMMENT "Packing the ${backend} code" VERBATIM)
  endif()
  add_custom_target(crosstrain_${backend}_code ALL DEPENDS ${packed})
endfunction()

function(crosstrain_write_manifest)
  get_property(built GLOBAL PROPERTY CT_BUILT)
  get_property(left_out GLOBAL PROPERTY CT_LEFT_OUT)
  if(NOT built)
    message(STATUS "crosstrain: no GPU code, so this build trains on the CPU only")
  endif()
  list(JOIN built ",\n  " built)
  list(JOIN left_out ",\n  " left_out)
  file(WRITE ${CT_CODE_FOLDER}/manifest.json
    "{\"built\": [\n  ${built}],\n \"left_out\": [\n  ${left_out}]}\n")
  # Installing compares times to the second, and would miss a manifest that changed within one.
  install(CODE "file(REMOVE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/\
${CROSSTRAIN_LIBRARY_FOLDER}/code/manifest.json\")")
  install(FILES ${CT_CODE_FOLDER}/manifest.json DESTINATION ${CROSSTRAIN_LIBRARY_FOLDER}/code)
endfunction()

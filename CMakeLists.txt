cmake_minimum_required(VERSION 3.20)
project(crosstrain LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(CROSSTRAIN_WERROR "Treat compiler warnings as errors" OFF)
set(CROSSTRAIN_LIBRARY_FOLDER crosstrain/_lib)

include(cmake/lists.cmake)
add_library(crosstrain_interface INTERFACE)
target_include_directories(crosstrain_interface INTERFACE backends/include backends ${CT_GENERATED})
target_compile_options(crosstrain_interface INTERFACE
  -Wall -Wextra $<$<BOOL:${CROSSTRAIN_WERROR}>:-Werror>)

add_subdirectory(backends/system)

# A backend is the library crosstrain_NAME.so or .dll, which exports ct_get_backend.
function(crosstrain_add_backend name)
  add_library(crosstrain_${name} MODULE ${ARGN})
  set_target_properties(crosstrain_${name} PROPERTIES PREFIX "")
  target_link_libraries(crosstrain_${name} PRIVATE crosstrain_system)
  install(TARGETS crosstrain_${name} LIBRARY DESTINATION ${CROSSTRAIN_LIBRARY_FOLDER})
endfunction()

add_subdirectory(pyapi/bindings)
add_subdirectory(backends/cpu)
add_subdirectory(backends/gpu)
add_subdirectory(backends/sim)
add_subdirectory(extension)

include(cmake/code_objects.cmake)
add_subdirectory(cuda)
add_subdirectory(hip)
crosstrain_write_manifest()

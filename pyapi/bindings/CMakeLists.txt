option(CROSSTRAIN_STABLE_ABI "Build the module for every Python from 3.12 on" OFF)
mark_as_advanced(CROSSTRAIN_STABLE_ABI)
if(CROSSTRAIN_STABLE_ABI)
  set(abi STABLE_ABI)
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native ${abi} NB_SUPPRESS_WARNINGS
  module.cpp layouts.cpp dlpack.cpp custom.cpp)
target_link_libraries(_native PRIVATE crosstrain_system)
# A cross-build would otherwise take its suffix from the Python that runs here.
if(WIN32 AND CROSSTRAIN_STABLE_ABI)
  set_target_properties(_native PROPERTIES SUFFIX .pyd)
elseif(WIN32)
  set_target_properties(_native PROPERTIES
    SUFFIX .cp${Python_VERSION_MAJOR}${Python_VERSION_MINOR}-win_amd64.pyd)
endif()
install(TARGETS _native LIBRARY DESTINATION ${CROSSTRAIN_LIBRARY_FOLDER})

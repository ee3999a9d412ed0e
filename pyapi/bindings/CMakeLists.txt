find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS module.cpp layouts.cpp dlpack.cpp custom.cpp)
target_link_libraries(_native PRIVATE crosstrain_interface ${CMAKE_DL_LIBS})
install(TARGETS _native LIBRARY DESTINATION ${CROSSTRAIN_LIBRARY_FOLDER})

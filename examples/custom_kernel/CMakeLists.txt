cmake_minimum_required(VERSION 3.20)
project(snake LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import crosstrain; print(crosstrain.custom.cmake_folder())"
  OUTPUT_VARIABLE crosstrain_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 CONFIG REQUIRED)
find_package(crosstrain CONFIG REQUIRED)

crosstrain_add_kernels(snake_kernels SOURCE kernels.cu DESTINATION snake/kernels)

pybind11_add_module(_launches NO_EXTRAS bindings.cpp)
target_link_libraries(_launches PRIVATE crosstrain::headers)
install(TARGETS _launches LIBRARY DESTINATION snake)

find_package(Threads REQUIRED)
add_library(crosstrain_system STATIC system.cpp)
target_link_libraries(crosstrain_system PUBLIC crosstrain_interface Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(crosstrain_system PRIVATE $<$<CONFIG:Release>:-O1>)

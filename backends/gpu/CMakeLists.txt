# The host code that the cuda, hip and simulator backends share.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
# Objects, since an archive would drop the planners that are only named weakly.
add_library(crosstrain_gpu OBJECT ${sources})
target_link_libraries(crosstrain_gpu PUBLIC crosstrain_interface)
target_compile_options(crosstrain_gpu PRIVATE $<$<CONFIG:Release>:-O1>)

# What the package ships for building users' own kernels.
set(root ${PROJECT_SOURCE_DIR})
set(folder ${CROSSTRAIN_LIBRARY_FOLDER}/extension)
install(FILES crosstrain-config.cmake guest.cpp DESTINATION ${folder})
install(DIRECTORY include DESTINATION ${folder})
install(FILES ${root}/backends/include/crosstrain/scalar.hpp
  ${root}/backends/include/crosstrain/maths.hpp ${root}/backends/include/crosstrain/periodic.hpp
  DESTINATION ${folder}/include/crosstrain)
install(FILES ${root}/backends/sim/device.hpp ${root}/backends/sim/thread.hpp
  ${root}/backends/sim/guest.hpp DESTINATION ${folder}/include/sim)
foreach(vendor cuda hip)
  install(FILES ${root}/${vendor}/device.hpp ${root}/${vendor}/targets.cmake
    DESTINATION ${folder}/include/${vendor})
endforeach()
install(FILES ${root}/cuda/clang_builtins.hpp DESTINATION ${folder}/include/cuda)

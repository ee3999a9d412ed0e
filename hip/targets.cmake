# A code object runs only on the very architecture that it names.
set(CT_ALL_hip
  gfx803 gfx900 gfx902 gfx906 gfx908 gfx90a gfx90c gfx942 gfx950
  gfx1010 gfx1011 gfx1012 gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036
  gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1200 gfx1201
  gfx1250)

# LLVM gives the targets of each group the same machine code, so a build compiles only one of them.
set(CT_HIP_TWINS
  gfx900,gfx902,gfx90c gfx1011,gfx1012 gfx1030,gfx1031,gfx1032,gfx1033,gfx1034,gfx1035,gfx1036
  gfx1150,gfx1152,gfx1153 gfx1200,gfx1201)

set(CROSSTRAIN_KFD_NODES /sys/class/kfd/kfd/topology/nodes CACHE PATH "Where AMD GPUs are listed")
mark_as_advanced(CROSSTRAIN_KFD_NODES)

# The kernel gives gfx90c as 90012: two decimal digits for each part. A processor's node gives 0.
function(crosstrain_see_hip_cards result)
  set(cards "")
  file(GLOB nodes ${CROSSTRAIN_KFD_NODES}/*/properties)
  foreach(node IN LISTS nodes)
    # A container may list a node that it cannot read, which would stop file(READ).
    execute_process(COMMAND cat ${node} OUTPUT_VARIABLE said ERROR_QUIET)
    if(said MATCHES "gfx_target_version ([1-9][0-9]*)")
      math(EXPR family "${CMAKE_MATCH_1} / 10000 * 10 + ${CMAKE_MATCH_1} / 100 % 100")
      math(EXPR step "${CMAKE_MATCH_1} % 100" OUTPUT_FORMAT HEXADECIMAL)
      string(REPLACE 0x gfx${family} card ${step})
      list(APPEND cards ${card})
    endif()
  endforeach()
  set(${result} ${cards} PARENT_SCOPE)
endfunction()

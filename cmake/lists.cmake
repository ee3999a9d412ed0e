# Gathers lists from the sources that declare their items, so that nothing is declared twice.
set(CT_GENERATED ${PROJECT_BINARY_DIR}/generated)

# Writes CT_GENERATED/`name`, unless it would be the same.
function(crosstrain_generate name content)
  file(CONFIGURE OUTPUT ${CT_GENERATED}/${name} CONTENT "${content}" @ONLY)
endfunction()

# Writes the lines of the following files that open with one of `macros`.
function(crosstrain_gather name macros)
  set(content "")
  foreach(source IN LISTS ARGN)
    file(STRINGS ${source} lines REGEX "^(${macros})\\(")
    list(TRANSFORM lines APPEND "\n")
    string(APPEND content ${lines})
  endforeach()
  string(REPLACE CT_MATRIX_ENTRY CT_TILED_ENTRY content "${content}")  # alike to the host
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  crosstrain_generate(${name} "${content}")
endfunction()

crosstrain_gather(crosstrain/calls.def CT_CALL
  ${PROJECT_SOURCE_DIR}/backends/include/crosstrain/arguments.def)

if(NOT CMAKE_SCRIPT_MODE_FILE)  # the compiler gates run this file alone
  set(watched CONFIGURE_DEPENDS)
endif()
file(GLOB_RECURSE headers ${watched} ${PROJECT_SOURCE_DIR}/backends/kernels/*.hpp)
crosstrain_gather(kernels/entries.def "CT_ENTRY|CT_TILED_ENTRY|CT_MATRIX_ENTRY" ${headers})
set(includes "")
foreach(header IN LISTS headers)
  file(RELATIVE_PATH header ${PROJECT_SOURCE_DIR}/backends ${header})
  string(APPEND includes "#include \"${header}\"\n")
endforeach()
crosstrain_generate(kernels/headers.def "${includes}")

# A cubin also runs on later cards with the same major number. compute_30 is PTX of a low version,
# which any driver since CUDA 10 compiles for any card since Kepler. compute_80 gives cards
# without a cubin their matrix cores.
set(CT_ALL_cuda compute_30 compute_80
  sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_110 sm_120)

# The capabilities at which the kernels' source changes.
set(CT_CUDA_GENERATIONS 35 75 80)

function(crosstrain_see_cuda_cards result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    RESULT_VARIABLE status OUTPUT_VARIABLE said ERROR_QUIET TIMEOUT 30)
  set(cards "")
  if(status EQUAL 0)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" cards "${said}")
    list(TRANSFORM cards REPLACE "([0-9]+)\\.([0-9])" "sm_\\1\\2")
  elseif(EXISTS /dev/nvidia0)
    set(cards compute_30)  # Kepler's last drivers cannot answer that query
  endif()
  set(${result} ${cards} PARENT_SCOPE)
endfunction()

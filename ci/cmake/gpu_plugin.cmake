# A program that checks CUDA kernels loads the CUDA device from a plugin beside itself. This puts it
# there. Call it in the folder that defines the program.
function(assay_add_gpu_plugin program)
  add_custom_command(TARGET ${program} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:assay::gpu> $<TARGET_FILE_DIR:${program}>
    VERBATIM)
endfunction()

# Kernels for any machine. Like the GPU's, they share no arithmetic with reference/.
assay_library(cpu
  SOURCES delta/backward.cpp delta/decode.cpp delta/prefill.cpp stream/stream.cpp pace/format.cpp
          pace/kernels.cpp pace/packer.cpp pace/pool_kernel.cpp pace/rounder.cpp pace/state_kernel.cpp
  PUBLIC assay::core)
assay_hot(delta/backward.cpp delta/prefill.cpp stream/stream.cpp pace/pool_kernel.cpp pace/rounder.cpp)

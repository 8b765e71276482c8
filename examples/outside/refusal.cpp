// The CUDA kernels on their own. Asking whether arguments are sound takes no GPU.
#include <assay/gpu/delta/prefill.h>

#include <cstdio>

int main() {
  const char* reason = assay::gpu::why_unsupported(assay::gpu::DeltaPrefill{});
  if (reason == nullptr) return 1;
  std::printf("A call with no heads is refused: %s\n", reason);
}

#include "assay/gpu/ncp/blas.h"

#include <climits>
#include <map>

#include "assay/gpu/cublas.h"

namespace assay::gpu::ncp {
namespace {

// What NVIDIA recommends for Hopper. With its own, cuBLAS would allocate while a graph is captured.
constexpr size_t kWorkspaceBytes = 32 << 20;

int code_of(FloatType type) {
  if (type == FloatType::fp32) return cublas::kFp32;
  return type == FloatType::bf16 ? cublas::kBf16 : cublas::kFp16;
}

int form_of(const Matrix& x) { return x.is_transposed ? cublas::kTransposed : cublas::kPlain; }

// A handle holds a stream, so threads cannot share one. Null if none could be made.
void* own_handle() {
  thread_local std::map<int, void*> handles;
  int device = 0;
  cudaGetDevice(&device);
  void*& handle = handles[device];
  if (handle != nullptr) return handle;
  // Making one allocates, which a capture forbids unless it is told otherwise.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  if (!succeeds(cublas::library(), "cublasCreate_v2", &handle)) handle = nullptr;
  cudaThreadExchangeStreamCaptureMode(&mode);
  return handle;
}

}  // namespace

Matrix Matrix::from(int64_t row, int64_t column) const {
  Matrix rest = *this;
  rest.data = static_cast<const std::byte*>(data) + (row * pitch + column) * size_of(type);
  return rest;
}

Matrix take_matrix(Queue& queue, FloatType type, int64_t rows, int64_t columns) {
  const int64_t pitch = (columns + 63) / 64 * 64;
  queue.require(pitch <= INT_MAX, "a row is too long for cuBLAS");
  return {queue.take_bytes(rows * pitch * size_of(type)), type, pitch};
}

Matrix matrix_of(Queue& queue, FloatType type, const Input<2>& tensor, int rows, int columns) {
  const int64_t pitch = rows > 1 ? tensor.stride[0] : columns;
  queue.require(
      (rows == 0 || columns == 1 || tensor.stride[1] == 1) && pitch >= columns && pitch <= INT_MAX,
      "cuBLAS needs rows of adjacent elements, less than 2³¹ apart");
  return {tensor.data, type, pitch};
}

Blas::Blas(Queue& queue, bool with_tf32)
    : queue_(queue), workspace_(queue.take_bytes(kWorkspaceBytes)), with_tf32_(with_tf32) {
  queue.require(cublas::library() != nullptr, "this kernel needs cuBLAS, which is not installed");
}

void Blas::multiply(const Matrix& a, const Matrix& b, const Matrix& c, int rows, int columns,
                    int terms, const Scalars& scalars) const {
  if (rows == 0 || columns == 0) return;
  queue_.run([&](cudaStream_t stream) {
    void* const handle = own_handle();
    const auto call = [&](const char* name, auto... arguments) {
      return handle != nullptr && succeeds(cublas::library(), name, handle, arguments...);
    };
    // cuBLAS goes by columns, so it gets cᵀ = bᵀaᵀ.
    const bool ran =
        call("cublasSetStream_v2", stream) &&
        call("cublasSetWorkspace_v2", workspace_, kWorkspaceBytes) &&
        call("cublasSetMathMode", cublas::kNoNarrowSums) &&
        call("cublasSetPointerMode_v2",
             scalars.on_device ? cublas::kScalarsOnDevice : cublas::kScalarsOnHost) &&
        call("cublasGemmEx", form_of(b), form_of(a), columns, rows, terms, scalars.alpha, b.data,
             code_of(b.type), static_cast<int>(b.pitch), a.data, code_of(a.type),
             static_cast<int>(a.pitch), scalars.beta, c.data, code_of(c.type),
             static_cast<int>(c.pitch), with_tf32_ ? cublas::kComputeTf32 : cublas::kComputeFp32,
             cublas::kAnyAlgorithm);
    return ran ? cudaSuccess : cudaErrorLaunchFailure;
  });
}

}  // namespace assay::gpu::ncp

// The one kernel. Its body is a host-and-device function of the block and thread indices.
#pragma once

#include "kernels.h"

#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#define KEEP_ROLLED _Pragma("unroll 1")
#else
#define UNROLL
#define KEEP_ROLLED
#endif

namespace dtypes {

constexpr int THREADS = 256;

DTYPES_INLINE uint64_t divide_up(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

template <class Body> __global__ void __launch_bounds__(THREADS) kernel(const __grid_constant__ Body body) {
  body(blockIdx.x, threadIdx.x);
}

template <class Body> cudaError_t launch(Body body, uint64_t threads, cudaStream_t stream) {
  static_assert(sizeof body <= 4096, "every driver takes parameters of this size");
  const uint64_t blocks = divide_up(threads, THREADS);
  void* parameters[] = {&body};
  if (blocks == 0) return cudaSuccess;
  if (blocks > INT32_MAX) return cudaErrorInvalidConfiguration;
  return cudaLaunchKernel(kernel<Body>, dim3(blocks), dim3(THREADS), parameters, 0, stream);
}

DTYPES_INLINE void lower(uint64_t* least, uint64_t value) {
  // Reading first spares an array full of NaN from queueing at one address.
  if (value >= *least) return;
#ifdef __CUDA_ARCH__
  atomicMin(reinterpret_cast<unsigned long long*>(least), value);
#else
  *least = value;
#endif
}

}  // namespace dtypes

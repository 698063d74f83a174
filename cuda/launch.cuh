// The two kernels, and what their threads do together. Bodies are host-and-device functions of the indices.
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

constexpr int THREADS = 256, WARP = 32;

DTYPES_INLINE uint64_t divide_up(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

// RESIDENT blocks must fit a multiprocessor. That limits the registers, and so keeps enough loads in flight.
template <class Body>
__global__ void __launch_bounds__(THREADS, Body::RESIDENT) kernel(const __grid_constant__ Body body) {
  body(blockIdx.x, threadIdx.x);
}

// Not a loop, which the compiler would find too large to unroll.
template <int STEP, class Body, class... Memory>
__device__ __forceinline__ void run_steps(const Body& body, Memory&... memory) {
  body(STEP, blockIdx.x, threadIdx.x, memory...);
  if constexpr (STEP + 1 < Body::STEPS) {
    __syncthreads();
    run_steps<STEP + 1>(body, memory...);
  }
}

// For a body whose threads work together. A barrier follows each step, and a thread's `Kept` outlasts it.
template <class Body>
__global__ void __launch_bounds__(THREADS, Body::RESIDENT) kernel_in_steps(const __grid_constant__ Body body) {
  __shared__ typename Body::Shared shared;
  typename Body::Kept kept;
  run_steps<0>(body, shared, kept);
}

template <class Body> constexpr bool has_steps = !std::is_invocable_v<Body, uint64_t, uint32_t>;

template <class Body> cudaError_t launch(Body body, uint64_t threads, cudaStream_t stream) {
  const uint64_t blocks = divide_up(threads, THREADS);
  void* parameters[] = {&body};
  if (blocks == 0) return cudaSuccess;
  if (blocks > INT32_MAX) return cudaErrorInvalidConfiguration;
  void (*entry)(Body);
  if constexpr (has_steps<Body>) entry = kernel_in_steps<Body>;
  else entry = kernel<Body>;
  return cudaLaunchKernel(entry, dim3(blocks), dim3(THREADS), parameters, 0, stream);
}

// Keeps what follows from a value in the branch that needs it. The compiler would do it once for all branches, ahead
// of them, and run out of registers.
template <class U> DTYPES_INLINE U only_here(U value) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(U) == 4) asm volatile("" : "+r"(value));
  else asm volatile("" : "+l"(value));
#endif
  return value;
}

// Whether a shortcut suits the whole warp, which then need not split.
DTYPES_INLINE bool for_all(bool suits) {
#ifdef __CUDA_ARCH__
  return __all_sync(__activemask(), suits);
#else
  return suits;
#endif
}

// These two read first, which spares most threads a queue at one address.

DTYPES_INLINE void reject(Mailbox* mailbox, uint64_t index) {
  int64_t* first = &mailbox->findings.first_rejected;
  if (index >= uint64_t(*first)) return;
#ifdef __CUDA_ARCH__
  atomicMin(reinterpret_cast<unsigned long long*>(first), index);
#else
  *first = index;
#endif
}

DTYPES_INLINE void raise_to(uint32_t* largest, uint32_t value) {
  if (value <= *largest) return;
#ifdef __CUDA_ARCH__
  atomicMax(largest, value);
#else
  *largest = value;
#endif
}

// For `largest` in shared memory. Each `group` neighbouring threads name the same one, and the whole warp must call.
DTYPES_INLINE void raise_together(uint32_t* largest, uint32_t value, uint32_t thread, uint32_t group) {
#ifdef __CUDA_ARCH__
  UNROLL for (uint32_t apart = 1; apart < WARP && apart < group; apart *= 2)
    value = max(value, __shfl_xor_sync(~0u, value, apart));
  if ((thread & (group - 1)) == 0) atomicMax(largest, value);
#else
  raise_to(largest, value);
#endif
}

}  // namespace dtypes

// A stand-in for the CUDA runtime, included ahead of the backend's sources. A launch is a loop over the grid.
#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#undef __launch_bounds__
#define __launch_bounds__(...)

// What plugin.py sets and reads, field for field. `contexts` has a bit for each device that was given one.
struct Runtime { long device, devices, capturing, calls, failing_call, launches, waits, launch_device, stream, contexts; };
extern "C" { inline Runtime runtime __attribute__((used)) = {0, 2}; }

inline uint3 blockIdx, threadIdx;

#undef __shared__
#define __shared__ static
#define __syncthreads()

// A GPU passes over a signalling NaN too.
inline float larger_number(float a, float b) { return a != a || b > a ? b : a; }
#define fmaxf larger_number

// Each step runs for all of a block's threads before the next. Shared memory starts as rubbish.
template <class Body> auto run_block(const Body& body, unsigned threads, int) -> decltype(void(Body::STEPS)) {
  struct Memory { typename Body::Shared shared; };
  const auto memory = std::make_unique<Memory>();
  memset(memory.get(), 0xA5, sizeof(Memory));
  std::vector<typename Body::Kept> kept(threads);
  for (int step = 0; step < Body::STEPS; ++step)
    for (unsigned thread = 0; thread < threads; ++thread) body(step, blockIdx.x, thread, memory->shared, kept[thread]);
}

template <class Body> void run_block(const Body& body, unsigned threads, long) {
  for (unsigned thread = 0; thread < threads; ++thread) body(blockIdx.x, thread);
}

inline cudaError_t next_status() { return ++runtime.calls == runtime.failing_call ? cudaErrorUnknown : cudaSuccess; }

inline cudaError_t enqueue(cudaStream_t stream) {
  return long(stream) == runtime.stream ? next_status() : cudaErrorInvalidResourceHandle;
}

template <class Body>
cudaError_t cudaLaunchKernel(void (*)(Body), dim3 grid, dim3 block, void** parameters, size_t, cudaStream_t stream) {
  if (const cudaError_t status = enqueue(stream)) return status;
  ++runtime.launches, runtime.launch_device = runtime.device;
  for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
    // Of a grid too large for a test's time, only the ends run.
    if (grid.x > 1 << 16 && blockIdx.x == 4) blockIdx.x = grid.x - 4;
    run_block(*static_cast<Body*>(parameters[0]), block.x, 0);
  }
  return cudaSuccess;
}

inline const char* cudaGetErrorName(cudaError_t status) { return status == cudaErrorUnknown ? "cudaErrorUnknown" : "other"; }
inline const char* cudaGetErrorString(cudaError_t) { return "on the host"; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = runtime.devices, cudaSuccess; }
inline cudaError_t cudaSetDevice(int device) { return runtime.contexts |= 1 << (runtime.device = device), next_status(); }
inline cudaError_t cudaGetSymbolAddress(void** to, const void* symbol) { return *to = (void*)symbol, next_status(); }
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return ++runtime.waits, enqueue(stream); }

inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatus(runtime.capturing), enqueue(stream);
}

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t size, cudaStream_t stream) {
  return memset(to, byte, size), enqueue(stream);
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream) {
  return memcpy(to, from, size), enqueue(stream);
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  *value = which == cudaDevAttrMemoryClockRate ? 2500000 : which == cudaDevAttrGlobalMemoryBusWidth ? 4096 : 9;
  return next_status();
}

// The driver, for which a device's number stands for its context.
inline cudaError_t get_current(long* context) { return *context = runtime.device, next_status(); }
inline cudaError_t set_current(long context) { return runtime.device = context, next_status(); }
#define dlopen(...) (&runtime)
#define dlsym(library, name) (strcmp(name, "cuCtxGetCurrent") ? (void*)set_current : (void*)get_current)

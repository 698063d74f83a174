// What the processor supports, its cores, and its floating-point flags.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace dtypes {

#if defined(__x86_64__)

// 1 for baseline (x86-64-v2), 2 with AVX2, 3 with AVX-512 as of Ice Lake and Zen 4.
inline int supported_levels() {
#define HAS(feature) bool(__builtin_cpu_supports(feature))
  const bool baseline = HAS("sse4.2") && HAS("popcnt");
  const bool avx2 = baseline && HAS("avx2") && HAS("bmi2") && HAS("fma");
  return baseline + avx2 + (avx2 && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512vbmi2"));
#undef HAS
}
constexpr uint64_t DEFAULT_FLOAT_FLAGS = 0x1f80, FLOAT_STATUS_FLAGS = 0x3f;
inline uint64_t float_flags() { return _mm_getcsr(); }
inline void set_float_flags(uint64_t flags) { _mm_setcsr(flags); }

#elif defined(__aarch64__)

inline int supported_levels() { return 1; }
constexpr uint64_t DEFAULT_FLOAT_FLAGS = 0, FLOAT_STATUS_FLAGS = 0;
inline uint64_t float_flags() {
  uint64_t flags;
  asm volatile("mrs %0, fpcr" : "=r"(flags));
  return flags;
}
inline void set_float_flags(uint64_t flags) { asm volatile("msr fpcr, %0" : : "r"(flags) : "memory"); }

#else
#error "dtypes supports x86-64 and AArch64."
#endif

// Starts a detached thread on any of this one's cores but the present. Left to itself, Linux often puts
// both on one core for longer than a call takes.
inline bool start_elsewhere(void* (*run)(void*)) {
  pthread_attr_t attributes;
  pthread_t thread;
  if (pthread_attr_init(&attributes)) return false;
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
#ifdef __GLIBC__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) > 1) {
    CPU_CLR(sched_getcpu(), &cores);
    pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores);
  }
#endif
  const bool started = pthread_create(&thread, &attributes, run, nullptr) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

// fegetenv and fesetenv would do, but cost more than a small conversion.
inline uint64_t enter_default_float_mode() {
  const uint64_t saved = float_flags();
  if ((saved & ~FLOAT_STATUS_FLAGS) != DEFAULT_FLOAT_FLAGS) set_float_flags(DEFAULT_FLOAT_FLAGS);
  return saved;
}

inline void restore_float_mode(uint64_t saved) {
  if ((saved & ~FLOAT_STATUS_FLAGS) != DEFAULT_FLOAT_FLAGS) set_float_flags(saved);
}

}  // namespace dtypes

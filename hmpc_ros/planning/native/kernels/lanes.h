/* Arithmetic on LANES floats at once, in the vector notation that gcc and clang share. The compiler
 * picks SSE, AVX or NEON. An array of `lanes` holds one quantity in each element, and one interval or sample in each lane. */
#pragma once
#include <math.h>
#include <string.h>

#ifndef LANES
#if defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

typedef float lanes __attribute__((vector_size(4 * LANES)));
typedef int mask __attribute__((vector_size(4 * LANES)));

#if defined(__AVX512F__) || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#define INLINE static inline __attribute__((always_inline))
#if defined(__clang__) /* given a count, it unrolls before inlining has made the bounds known */
#define UNROLL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define KEEP_ROLLED _Pragma("GCC unroll 1")

INLINE lanes splat(float x) { return x - (lanes){0}; }
INLINE lanes choose(mask condition, lanes yes, lanes no) { return (lanes)((condition & (mask)yes) | (~condition & (mask)no)); }
INLINE lanes truth(mask condition) { return (lanes)(condition & (mask)splat(1)); }

/* WIDE neighbouring `lanes` as one vector. AVX-512 holds two, and sixteen lanes would mostly idle on a short horizon. */
#if defined(__AVX512F__) && LANES == 8 && (defined(__clang__) || __GNUC__ >= 12)
#define WIDE 2
typedef float wide __attribute__((vector_size(8 * LANES), aligned(4 * LANES), may_alias));
INLINE wide widened(lanes x) { return __builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7); }
#else
#define WIDE 1
typedef lanes wide;
INLINE wide widened(lanes x) { return x; }
#endif

/* Both pass on a NaN in `a`. gcc does not find x86's own instructions for that. */
#if defined(__AVX__) && LANES == 8
INLINE lanes lanes_max(lanes a, lanes b) { return __builtin_ia32_maxps256(b, a); }
INLINE lanes lanes_min(lanes a, lanes b) { return __builtin_ia32_minps256(b, a); }
#else
INLINE lanes lanes_max(lanes a, lanes b) { return choose(a < b, b, a); }
INLINE lanes lanes_min(lanes a, lanes b) { return choose(a > b, b, a); }
#endif

INLINE lanes each(float (*function)(float), lanes x) {
  lanes result;
  for (int lane = 0; lane < LANES; lane++) result[lane] = function(x[lane]);
  return result;
}

INLINE lanes each2(float (*function)(float, float), lanes x, lanes y) {
  lanes result;
  for (int lane = 0; lane < LANES; lane++) result[lane] = function(x[lane], y[lane]);
  return result;
}

INLINE lanes lanes_sqrt(lanes x) { return each(sqrtf, x); }

/* Adding 1.5 * 2^23 rounds a float to a whole number, and leaves that number in the low bits. */
#define ROUNDER 12582912.0f
typedef unsigned bits __attribute__((vector_size(4 * LANES)));

/* 1 - 2 / (e^2x + 1), with e^2x = 2^n e^r and a Taylor series in r. The error is below 3e-7. */
INLINE lanes lanes_tanh(lanes x) {
  x = lanes_min(lanes_max(x, splat(-10)), splat(10));
  const lanes rounded = x * 2.88539008f + ROUNDER;
  const lanes r = x + x - (rounded - ROUNDER) * 0.693147181f;
  const lanes series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
  return 1 - 2 / (series * (lanes)(((bits)rounded + 127) << 23) + 1);
}

/* sin(x + turn * pi), by a Taylor series within a quarter turn of the nearest zero. */
INLINE lanes shifted_sine(lanes x, float turn) {
  const lanes rounded = (x * 0.318309886f + turn) + ROUNDER;
  const lanes n = (rounded - ROUNDER) - turn;
  const lanes r = (x - n * 3.140625f) - n * 9.67653590e-4f, s = r * r; /* pi in two parts keeps r exact */
  const lanes series = 1 + s * (-1.f / 6 + s * (1.f / 120 + s * (-1.f / 5040 + s * (1.f / 362880 + s * (-1.f / 39916800)))));
  return (lanes)((bits)(r * series) ^ ((bits)rounded << 31));
}

INLINE lanes lanes_sin(lanes x) { return shifted_sine(x, 0); }
INLINE lanes lanes_cos(lanes x) { return shifted_sine(x, 0.5f); }

/* A perfect hover decays into subnormal numbers, which many x86 CPUs handle a hundred times slower. */
#if defined(__SSE2__)
INLINE unsigned flush_subnormals(void) {
  const unsigned mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode | 0x8040);
  return mode;
}
INLINE void restore_subnormals(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
INLINE unsigned flush_subnormals(void) { return 0; }
INLINE void restore_subnormals(unsigned mode) { (void)mode; }
#endif

/* Between arrays of `lanes`, which have one interval in each lane, and rows, which have one interval each.
 * Both ways move four neighbouring entries of four intervals at a time. */
#pragma once

typedef float quad __attribute__((vector_size(16), may_alias));
typedef double double_quad __attribute__((vector_size(32), aligned(8), may_alias));

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int __attribute__((vector_size(sizeof(a))))){__VA_ARGS__})
#endif

/* Two entries of `a` and two of `b`, in the same way within each four lanes. Indices from 4 on are b's. */
#define MIX_QUADS(a, b, i, j, k, l) SHUFFLE(a, b, i, j, k, l)
#if LANES == 8
#define IN_EIGHT(i, half) (i + i / 4 * 4 + 4 * half)
#define MIX_LANES(a, b, i, j, k, l) \
  SHUFFLE(a, b, IN_EIGHT(i, 0), IN_EIGHT(j, 0), IN_EIGHT(k, 0), IN_EIGHT(l, 0), IN_EIGHT(i, 1), IN_EIGHT(j, 1), IN_EIGHT(k, 1), IN_EIGHT(l, 1))
#else
#define MIX_LANES MIX_QUADS
#endif

#define TRANSPOSE(type, mix, in, out)                                                                                   \
  const type pairs[] = {mix(in[0], in[1], 0, 4, 1, 5), mix(in[2], in[3], 0, 4, 1, 5), mix(in[0], in[1], 2, 6, 3, 7),    \
                        mix(in[2], in[3], 2, 6, 3, 7)};                                                                 \
  const type out[] = {mix(pairs[0], pairs[1], 0, 1, 4, 5), mix(pairs[0], pairs[1], 2, 3, 6, 7),                         \
                      mix(pairs[2], pairs[3], 0, 1, 4, 5), mix(pairs[2], pairs[3], 2, 3, 6, 7)}

/* Four entries of each lane, to `place` and then every `stride` bytes. */
INLINE void to_rows(const lanes *entries, float *place, long stride) {
  TRANSPOSE(lanes, MIX_LANES, entries, out);
  UNROLL for (int i = 0; i < LANES; i++) *(quad *)((char *)place + i * stride) = ((const quad *)(out + i % 4))[i / 4];
}

/* Four rows of `table`, which has `size` columns, into the lanes from `lane` on. With `less`, less those rows. */
static __attribute__((noinline)) void to_lanes(const double *table, int size, const int *rows, const int *less, lanes *entries,
                                               int lane) {
  if (size < 4) {
    for (int j = 0; j < size; j++)
      for (int i = 0; i < 4; i++) entries[j][lane + i] = table[rows[i] * size + j] - (less ? table[less[i] * size + j] : 0);
    return;
  }
  for (int next = 0; next < size; next += 4) {
    const int j = next + 4 <= size ? next : size - 4;
    quad in[4];
    UNROLL for (int i = 0; i < 4; i++) {
      double_quad values = *(const double_quad *)(table + rows[i] * size + j);
      if (less) values -= *(const double_quad *)(table + less[i] * size + j);
      in[i] = __builtin_convertvector(values, quad);
    }
    TRANSPOSE(quad, MIX_QUADS, in, out);
    UNROLL for (int i = 0; i < 4; i++) ((quad *)(entries + j + i))[lane / 4] = out[i];
  }
}

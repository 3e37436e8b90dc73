/* The rows of the QP's matrices, and their products.
 *
 * A stage's unknowns are the changes w = (du, dx). Every matrix is row-major, with COLUMNS entries a row: NU for du, NX
 * for dx, one for the constant, then zeros up to a multiple of four. All arithmetic is in double precision. What the
 * linearisation gives is stored in its own single precision, since a step in flight waits mostly for memory. */
#pragma once

#if defined(__AVX__)
#define PACK 4
#else
#define PACK 2
#endif
#define NW (NU + NX)
#define COLUMNS ((NW + 4) / 4 * 4)
#define PACKS (NW / PACK + 1) /* that are not all padding */
#define SUMS (REGISTERS * 3 / 4) /* packs of a product that are kept in registers at once */

typedef double pack __attribute__((vector_size(8 * PACK)));
typedef float single_pack __attribute__((vector_size(4 * PACK)));
typedef union {
  pack packs[COLUMNS / PACK];
  double at[COLUMNS];
} row;
typedef union {
  single_pack packs[COLUMNS / PACK];
  float at[COLUMNS] __attribute__((aligned(16)));
} single_row;

INLINE pack doubled(const single_row *from, int p) {
#if defined(__AVX__) && !defined(__clang__) /* gcc would convert each half apart */
  return __builtin_ia32_cvtps2pd256(from->packs[p]);
#else
  return __builtin_convertvector(from->packs[p], pack);
#endif
}

enum tile { WEIGHED, ABOVE_DIAGONAL, ON_DIAGONAL };

/* `rows` rows of a product with `right`, and `packs` packs from `first` on. For WEIGHED, `left` is a cost-to-go, whose
 * last column is added to the constant's. Otherwise the product is of its transpose, and is added to `start`. */
INLINE void multiply_tile(enum tile kind, int rows, int first, int packs, const double *left, const row *right,
                          const single_row *start, row *to) {
  const int down = kind == WEIGHED ? COLUMNS : 1, across = kind == WEIGHED ? 1 : COLUMNS;
  pack sum[SUMS][3];
#define EACH_SUM UNROLL for (int r = 0; r < rows; r++) UNROLL for (int p = 0; p < packs; p++) if (kind != ON_DIAGONAL || p >= r / PACK)
  EACH_SUM {
    sum[r][p] = kind == WEIGHED ? (pack){0} : doubled(start + r, first + p);
    if (kind == WEIGHED && first + p == NW / PACK) sum[r][p][NW % PACK] = left[r * down + NX];
  }
  KEEP_ROLLED for (int j = 0; j < NX; j++) EACH_SUM sum[r][p] += left[r * down + j * across] * right[j].packs[first + p];
  EACH_SUM to[r].packs[first + p] = sum[r][p];
}

/* The same for any number of rows, in tiles of nearly equal height. */
INLINE void multiply_strip(enum tile kind, int rows, int first, int packs, const double *left, const row *right,
                           const single_row *start, row *to) {
  if (!rows) return;
  const int tiles = (rows + SUMS / packs - 1) / (SUMS / packs), height = rows / tiles, split = rows % tiles * (height + 1);
  const int down = kind == WEIGHED ? COLUMNS : 1;
  KEEP_ROLLED for (int i = 0; i < split; i += height + 1)
    multiply_tile(kind, height + 1, first, packs, left + i * down, right, start + i, to + i);
  KEEP_ROLLED for (int i = split; i < rows; i += height)
    multiply_tile(kind, height, first, packs, left + i * down, right, start + i, to + i);
}

#if defined(__clang__)
#define SHUFFLE_PACKS __builtin_shufflevector
#else
#define SHUFFLE_PACKS(a, b, ...) __builtin_shuffle(a, b, (long long __attribute__((vector_size(8 * PACK)))){__VA_ARGS__})
#endif

/* The sums of PACK packs, as one. */
INLINE pack sums_of(const pack *each) {
#if PACK == 4
  const pack first = SHUFFLE_PACKS(each[0], each[1], 0, 4, 2, 6) + SHUFFLE_PACKS(each[0], each[1], 1, 5, 3, 7);
  const pack second = SHUFFLE_PACKS(each[2], each[3], 0, 4, 2, 6) + SHUFFLE_PACKS(each[2], each[3], 1, 5, 3, 7);
  return SHUFFLE_PACKS(first, second, 0, 1, 6, 7) + SHUFFLE_PACKS(first, second, 2, 3, 4, 5);
#else
  return SHUFFLE_PACKS(each[0], each[1], 0, 2) + SHUFFLE_PACKS(each[0], each[1], 1, 3);
#endif
}

/* Each of `count` rows times `vector`. */
INLINE void apply_rows(const single_row *rows, int count, const row *vector, double *products) {
  UNROLL for (int i = 0; i < count; i += PACK) {
    pack each[PACK] = {0};
    UNROLL for (int r = 0; r < PACK; r++) if (i + r < count) {
      each[r] = doubled(rows + i + r, PACKS - 1) * vector->packs[PACKS - 1];
      UNROLL for (int p = PACKS - 2; p >= 0; p--) each[r] += doubled(rows + i + r, p) * vector->packs[p];
    }
    const pack sums = sums_of(each);
    if (i + PACK <= count) memcpy(products + i, &sums, sizeof sums);
    else UNROLL for (int r = 0; r < count - i; r++) products[i + r] = sums[r];
  }
}

/* The QP of one iteration, with box limits on the controls: a Riccati sweep inside an active-set loop.
 * limits.h takes over where that does not settle, or other limits bind. Its twin is planning/rti/condensed_qp.py.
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
#define CHECKPOINTS 4            /* stages between those that keep their cost-to-go, for a later sweep to start from */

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

struct stage {
  single_row dynamics[NX]; /* the next dx is dynamics (w, 1) */
  single_row cost[NW];     /* Hessian and gradient; only the upper triangle counts */
  single_row limits[NC];   /* see limits.h */
  row factor[NU];          /* the controls' rows of cost plus cost-to-go, each with the earlier controls eliminated */
  row change;              /* (w, 1) */
  double low[NU], high[NU], inverse_pivot[NU], root[NU]; /* `root` is that of the inverse pivot */
  double last_move[NU];
  int side[NU]; /* -1 at the low limit, 1 at the high limit, 0 free */
  int is_curved;
  row to_go[NX], curvature[NW]; /* at a checkpoint; and added to the cost, if `is_curved` */
} __attribute__((aligned(64)));

INLINE pack doubled(const single_row *from, int p) {
#if defined(__AVX__) && !defined(__clang__) /* gcc would convert each half apart */
  return __builtin_ia32_cvtps2pd256(from->packs[p]);
#else
  return __builtin_convertvector(from->packs[p], pack);
#endif
}

/* A tile of to = start + left right: `rows` rows, and `packs` packs from `first` on. With a `start`, left is transposed.
 * Without one, it is a cost-to-go, whose last column is added to the constant's. */
INLINE void multiply_tile(int rows, int first, int packs, const double *left, const row *right, const single_row *start,
                          int has_start, row *to) {
  const int down = has_start ? 1 : COLUMNS, across = has_start ? COLUMNS : 1;
  pack sum[SUMS];
  UNROLL for (int r = 0; r < rows; r++) UNROLL for (int p = 0; p < packs; p++) {
    sum[r * packs + p] = has_start ? doubled(start + r, first + p) : (pack){0};
    if (!has_start && first + p == NW / PACK) sum[r * packs + p][NW % PACK] = left[r * down + NX];
  }
  KEEP_ROLLED for (int j = 0; j < NX; j++)
    UNROLL for (int r = 0; r < rows; r++)
      UNROLL for (int p = 0; p < packs; p++) sum[r * packs + p] += left[r * down + j * across] * right[j].packs[first + p];
  UNROLL for (int r = 0; r < rows; r++) UNROLL for (int p = 0; p < packs; p++) to[r].packs[first + p] = sum[r * packs + p];
}

/* Some packs of the cost-to-go as a function of this stage's (w, 1), in tiles of nearly equal height. */
INLINE void weigh_strip(int first, int packs, const row *to_go, const row *dynamics, row *weighted) {
  const int tiles = (NX + SUMS / packs - 1) / (SUMS / packs), height = NX / tiles, split = NX % tiles * (height + 1);
  KEEP_ROLLED for (int i = 0; i < split; i += height + 1)
    multiply_tile(height + 1, first, packs, to_go[i].at + NU, dynamics, 0, 0, weighted + i);
  KEEP_ROLLED for (int i = split; i < NX; i += height)
    multiply_tile(height, first, packs, to_go[i].at + NU, dynamics, 0, 0, weighted + i);
}

INLINE void add_curvature_to(const struct stage *stage, int first, row *total) {
  for (int i = first; i < NW && stage->is_curved; i++)
    for (int p = i / PACK; p < PACKS; p++) total[i - first].packs[p] += stage->curvature[i].packs[p];
}

/* The upper triangle of the stage's cost plus the next one's cost-to-go. */
static __attribute__((noinline)) void add_cost_to_go(const struct stage *stage, const row *restrict to_go, row *restrict total) {
  row dynamics[NX], weighted[NX];
  KEEP_ROLLED for (int i = 0; i < NX; i++) UNROLL for (int p = 0; p < PACKS; p++) dynamics[i].packs[p] = doubled(stage->dynamics + i, p);
  UNROLL for (int p = 0; p < PACKS; p += 3) weigh_strip(p, PACKS - p < 3 ? PACKS - p : 3, to_go, dynamics, weighted);
  UNROLL for (int diagonal = 0; diagonal * PACK < NW; diagonal++) {
    const int i = diagonal * PACK, packs = PACKS - diagonal, strips = (packs + SUMS / PACK - 1) / (SUMS / PACK);
    UNROLL for (int s = 0; s < strips; s++)
      multiply_tile(NW - i < PACK ? NW - i : PACK, diagonal + s * packs / strips, (s + 1) * packs / strips - s * packs / strips,
                    dynamics->at + i, weighted, stage->cost + i, 1, total + i);
  }
  add_curvature_to(stage, 0, total);
}

static void mirror(row *to_go) {
  UNROLL for (int i = 0; i < NX; i++) UNROLL for (int j = 0; j < i; j++) to_go[i].at[NU + j] = to_go[j].at[NU + i];
}

INLINE double held_value(const struct stage *stage, int u) { return stage->side[u] < 0 ? stage->low[u] : stage->high[u]; }

/* Gaussian elimination of the free controls, and substitution of the held ones, as one update of each later row. */
static __attribute__((noinline)) void eliminate_controls(struct stage *restrict stage, const row *restrict total, row *restrict to_go) {
  pack update[NU][PACKS];
  UNROLL for (int i = 0; i < NW; i++) {
    pack sum[PACKS];
    row *to = i < NU ? stage->factor + i : to_go + i - NU;
    UNROLL for (int p = i / PACK; p < PACKS; p++) sum[p] = total[i].packs[p];
    UNROLL for (int u = 0; u < NU; u++) if (u < i)
      UNROLL for (int p = i / PACK; p < PACKS; p++) sum[p] += stage->factor[u].at[i] * update[u][p];
    UNROLL for (int p = i / PACK; p < PACKS; p++) to->packs[p] = sum[p];
    if (i >= NU) continue;
    stage->inverse_pivot[i] = 1 / sum[i / PACK][i % PACK];
    const double scale = stage->side[i] ? 0 : -stage->inverse_pivot[i];
    UNROLL for (int p = i / PACK; p < PACKS; p++) update[i][p] = scale * sum[p];
    if (stage->side[i]) update[i][NW / PACK][NW % PACK] = held_value(stage, i);
  }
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

/* Where a control would go if it were free, given the later ones. That also gives the sign of a held one's multiplier. */
INLINE double wish_of(const struct stage *stage, int u) {
  const int first = (NU + PACK - 1) / PACK; /* of the packs that hold no control */
  pack pulls = {0};
  UNROLL for (int p = first; p < PACKS; p++) pulls += stage->factor[u].packs[p] * stage->change.packs[p];
  double pull = 0;
  UNROLL for (int i = 0; i < PACK; i += 2) pull += pulls[i] + pulls[i + 1];
  UNROLL for (int j = first * PACK - 1; j > u; j--) pull += stage->factor[u].at[j] * stage->change.at[j];
  return -pull * stage->inverse_pivot[u];
}

static __attribute__((noinline)) void pass_on(struct stage *stage) {
  const row change = stage->change;
  apply_rows(stage->dynamics, NX, &change, stage[1].change.at + NU);
}

/* Rolls the solution forward, and moves up to `allowed` controls onto or off their limits.
 * Returns the last stage in which one moved, or -1 if none had to: then the solution is optimal. */
static int roll_forward(struct stage *stages, int horizon, int allowed) {
  int last_moved = -1;
  for (int k = 0; k < horizon; k++) {
    struct stage *stage = stages + k;
    double *w = stage->change.at;
    UNROLL for (int u = NU - 1; u >= 0; u--) {
      const double wish = wish_of(stage, u), slack = 1e-9 * (stage->high[u] - stage->low[u]);
      const int was = stage->side[u];
      w[u] = was ? held_value(stage, u) : wish;
      int side = was;
      if (!was) side = wish < stage->low[u] - slack ? -1 : wish > stage->high[u] + slack;
      else if (was * (wish - w[u]) < -slack) side = 0;
      if (side != was && allowed-- > 0) stage->side[u] = side, last_moved = k;
    }
    pass_on(stage);
  }
  return last_moved;
}

/* Backward from the first checkpoint after stage `last`. Later stages keep their factors. */
static void factorise(struct stage *stages, int horizon, int last) {
  const int checkpoint = (last + CHECKPOINTS) / CHECKPOINTS * CHECKPOINTS, end = checkpoint < horizon ? checkpoint : horizon;
  row total[NW], passing[NX], *to_go = stages[end].to_go;
  for (int k = end - 1; k >= 0; k--) {
    add_cost_to_go(stages + k, to_go, total);
    to_go = k % CHECKPOINTS || !k ? passing : stages[k].to_go;
    eliminate_controls(stages + k, total, to_go);
    if (k) mirror(to_go);
  }
}

static void begin_qp(struct stage *stages, int horizon) {
  struct stage *last = stages + horizon;
  for (int k = 0; k <= horizon; k++) stages[k].change.at[NW] = 1;
  for (int i = 0; i < NX; i++) UNROLL for (int p = 0; p < PACKS; p++) last->to_go[i].packs[p] = doubled(last->cost + NU + i, p);
  add_curvature_to(last, NU, last->to_go);
  mirror(last->to_go);
}

/* Takes the first dx from stages[0].change, and the first guess of the active set from `side`.
 * Returns the number of sweeps, or 0 if the active set did not settle. */
static int solve_qp(struct stage *stages, int horizon) {
  int last_moved = horizon - 1;
  for (int sweep = 1; sweep <= MAX_SWEEPS; sweep++) {
    factorise(stages, horizon, last_moved);
    /* Moving every wrong control at once is fastest, but can cycle. Moving only the earliest few breaks cycles. */
    last_moved = roll_forward(stages, horizon, sweep <= 6 ? horizon * NU : sweep % 3 ? NU : 1);
    if (last_moved < 0) return sweep;
  }
  return 0;
}

/* Factorises again as far as any control is held, or from `last` if that is later. */
static void free_controls(struct stage *stages, int horizon, int last) {
  for (int k = 0; k < horizon; k++) UNROLL for (int u = 0; u < NU; u++) {
    if (stages[k].side[u] && k > last) last = k;
    stages[k].side[u] = 0;
  }
  factorise(stages, horizon, last);
}

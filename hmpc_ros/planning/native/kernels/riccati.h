/* The QP of one iteration, with box limits on the controls: a Riccati sweep inside an active-set loop.
 * limits.h takes over where that does not settle, or other limits bind. Its twin is planning/rti/condensed_qp.py.
 *
 * A stage's unknowns are the changes w = (du, dx). Every matrix is row-major in double precision, with COLUMNS entries a
 * row: NU for du, NX for dx, one for the constant, then zeros up to a multiple of four. */
#pragma once

#if defined(__AVX__)
#define PACK 4
#else
#define PACK 2
#endif
#define NW (NU + NX)
#define COLUMNS ((NW + 4) / 4 * 4)
#define PACKS (COLUMNS / PACK)

typedef double pack __attribute__((vector_size(8 * PACK)));
typedef union {
  pack packs[PACKS];
  double at[COLUMNS];
} row;

struct stage {
  row dynamics[NX]; /* the next dx is dynamics (w, 1) */
  row cost[NW];     /* Hessian and gradient; only the upper triangle counts */
  row factor[NW];   /* cost plus cost-to-go, with the controls eliminated; its dx block is this stage's cost-to-go */
  row limits[NC];   /* see limits.h */
  row change;       /* (w, 1) */
  double low[NU], high[NU], inverse_pivot[NU], root[NU]; /* `root` is that of the inverse pivot */
  double last_move[NU];
  int side[NU]; /* -1 at the low limit, 1 at the high limit, 0 free */
};

/* As many rows at once as the registers hold. */
#if defined(__AVX512F__)
#define ROWS 4
#else
#define ROWS 2
#endif

/* `count` rows of the next stage's cost-to-go, as functions of this stage's (w, 1). */
INLINE void weigh_rows(int count, const row *to_go, const row *dynamics, row *weighted) {
  pack sum[ROWS][PACKS];
  UNROLL for (int r = 0; r < count; r++) {
    UNROLL for (int p = 0; p < PACKS; p++) sum[r][p] = (pack){0};
    sum[r][NW / PACK][NW % PACK] = to_go[r].at[NW];
  }
  for (int j = 0; j < NX; j++)
    UNROLL for (int p = 0; p < PACKS; p++)
      UNROLL for (int r = 0; r < count; r++) sum[r][p] += to_go[r].at[NU + j] * dynamics[j].packs[p];
  UNROLL for (int r = 0; r < count; r++) UNROLL for (int p = 0; p < PACKS; p++) weighted[r].packs[p] = sum[r][p];
}

static void add_cost_to_go(struct stage *restrict stage, const struct stage *restrict next) {
  row weighted[NX];
  const int whole = NX / ROWS * ROWS;
  for (int i = 0; i < whole; i += ROWS) weigh_rows(ROWS, next->factor + NU + i, stage->dynamics, weighted + i);
  weigh_rows(NX - whole, next->factor + NU + whole, stage->dynamics, weighted + whole);
  UNROLL for (int i = 0; i < NW; i += PACK) {
    pack sum[PACK][PACKS];
    UNROLL for (int r = 0; r < PACK; r++) if (i + r < NW)
      UNROLL for (int p = i / PACK; p < PACKS; p++) sum[r][p] = stage->cost[i + r].packs[p];
    for (int j = 0; j < NX; j++) UNROLL for (int r = 0; r < PACK; r++) if (i + r < NW)
      UNROLL for (int p = i / PACK; p < PACKS; p++) sum[r][p] += stage->dynamics[j].at[i + r] * weighted[j].packs[p];
    UNROLL for (int r = 0; r < PACK; r++) if (i + r < NW)
      UNROLL for (int p = i / PACK; p < PACKS; p++) stage->factor[i + r].packs[p] = sum[r][p];
  }
}

INLINE void mirror_cost_to_go(struct stage *stage) {
  UNROLL for (int i = NU; i < NW; i++) UNROLL for (int j = NU; j < i; j++) stage->factor[i].at[j] = stage->factor[j].at[i];
}

INLINE double held_value(const struct stage *stage, int u) { return stage->side[u] < 0 ? stage->low[u] : stage->high[u]; }

/* Gaussian elimination of the free controls, and substitution of the held ones, as one update of each later row. */
static void eliminate_controls(struct stage *stage) {
  pack update[NU][PACKS];
  UNROLL for (int i = 0; i < NW; i++) {
    pack sum[PACKS];
    UNROLL for (int p = i / PACK; p < PACKS; p++) sum[p] = stage->factor[i].packs[p];
    UNROLL for (int u = 0; u < NU; u++) if (u < i)
      UNROLL for (int p = i / PACK; p < PACKS; p++) sum[p] += stage->factor[u].at[i] * update[u][p];
    UNROLL for (int p = i / PACK; p < PACKS; p++) stage->factor[i].packs[p] = sum[p];
    if (i >= NU) continue;
    stage->inverse_pivot[i] = 1 / sum[i / PACK][i % PACK];
    const double scale = stage->side[i] ? 0 : -stage->inverse_pivot[i];
    UNROLL for (int p = i / PACK; p < PACKS; p++) update[i][p] = scale * sum[p];
    if (stage->side[i]) update[i][NW / PACK][NW % PACK] = held_value(stage, i);
  }
  mirror_cost_to_go(stage);
}

INLINE double dot(const row *a, const row *b) {
  pack sum = {0};
  UNROLL for (int p = 0; p < PACKS; p++) sum += a->packs[p] * b->packs[p];
  double total = 0;
  UNROLL for (int i = 0; i < PACK; i++) total += sum[i];
  return total;
}

/* Where a control would go if it were free, given the later ones. That also gives the sign of a held one's multiplier. */
INLINE double wish_of(const struct stage *stage, int u) {
  double pull = stage->factor[u].at[NW];
  UNROLL for (int j = NW - 1; j > u; j--) pull += stage->factor[u].at[j] * stage->change.at[j];
  return -pull * stage->inverse_pivot[u];
}

INLINE void pass_on(struct stage *stage) {
  UNROLL for (int i = 0; i < NX; i++) stage[1].change.at[NU + i] = dot(&stage->dynamics[i], &stage->change);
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

/* From stage `last` backward. Later stages keep their factors. */
static void factorise(struct stage *stages, int last) {
  for (int k = last; k >= 0; k--) {
    add_cost_to_go(stages + k, stages + k + 1);
    eliminate_controls(stages + k);
  }
}

static void begin_qp(struct stage *stages, int horizon) {
  for (int k = 0; k <= horizon; k++) stages[k].change.at[NW] = 1;
  memcpy(stages[horizon].factor, stages[horizon].cost, sizeof stages->cost);
  mirror_cost_to_go(stages + horizon);
}

/* Takes the first dx from stages[0].change, and the first guess of the active set from `side`.
 * Returns the number of sweeps, or 0 if the active set did not settle. */
static int solve_qp(struct stage *stages, int horizon) {
  int last_moved = horizon - 1;
  for (int sweep = 1; sweep <= MAX_SWEEPS; sweep++) {
    factorise(stages, last_moved);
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
  factorise(stages, last);
}

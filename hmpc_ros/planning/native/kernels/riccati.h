/* The QP of one iteration, with box limits on the controls: a Riccati sweep inside an active-set loop.
 * limits.h takes over where that does not settle, or other limits bind. Its twin is planning/rti/condensed_qp.py.
 * rows.h gives the layout of the matrices. */
#pragma once
#include "rows.h"

#define CHECKPOINTS 4 /* stages between those that keep their cost-to-go, for a later sweep to start from */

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

INLINE void add_curvature_to(const struct stage *stage, int first, row *total) {
  for (int i = first; i < NW && stage->is_curved; i++)
    for (int p = i / PACK; p < PACKS; p++) total[i - first].packs[p] += stage->curvature[i].packs[p];
}

/* The upper triangle of the stage's cost plus the next one's cost-to-go. */
static __attribute__((noinline)) void add_cost_to_go(const struct stage *stage, const row *restrict to_go, row *restrict total) {
  row dynamics[NX], weighted[NX]; /* the second is that cost-to-go as a function of this stage's (w, 1) */
  KEEP_ROLLED for (int i = 0; i < NX; i++) UNROLL for (int p = 0; p < PACKS; p++) dynamics[i].packs[p] = doubled(stage->dynamics + i, p);
  UNROLL for (int p = 0; p < PACKS; p += 3)
    multiply_strip(WEIGHED, NX, p, PACKS - p < 3 ? PACKS - p : 3, (const double *)to_go + NU, dynamics, stage->cost, weighted);
  UNROLL for (int end = PACKS; end > 0; end -= 2) {
    const int first = end < 2 ? 0 : end - 2, above = first * PACK, rows = (end * PACK < NW ? end * PACK : NW) - above;
    const double *left = (const double *)dynamics;
    multiply_strip(ABOVE_DIAGONAL, above, first, end - first, left, weighted, stage->cost, total);
    multiply_tile(ON_DIAGONAL, rows, first, end - first, left + above, weighted, stage->cost + above, total + above);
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

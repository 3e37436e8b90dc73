/* The shape of CEM's noise: finite differences along the plan, and a Riccati sweep in double precision.
 * Its NumPy twin, which gives the reasons, is planning/cem/noise_shape.py.
 *
 * A row of a matrix is over w = (control, state), then one column for the plan itself, then padding to whole `lanes`. */
#pragma once
#include "rollout.h"

#define GROUPS (NW / LANES + 1)
#define PACK (LANES / 2)
#define PACKS ((NW + PACK - 1) / PACK)

typedef double pack __attribute__((vector_size(8 * PACK)));
typedef union {
  lanes groups[GROUPS];
  float at[GROUPS * LANES];
} slope_row;
typedef union {
  pack packs[PACKS];
  double at[PACKS * PACK];
} row;

struct slopes {
  slope_row change[NX], errors[NE], output[NA];
};

INLINE double span_of(const struct course *course, int u) {
  const double span = course->high[u] - course->low[u];
  return span > LEAST_SPAN ? span : LEAST_SPAN;
}

static void to_slopes(slope_row *rows, int count, const slope_row *nudges) {
  for (slope_row *each = rows; each < rows + count; each++) {
    const float unmoved = each->at[NW];
    UNROLL for (int g = 0; g < GROUPS; g++) each->groups[g] = (each->groups[g] - unmoved) / nudges->groups[g];
  }
}

/* Each lane nudges one unknown. Also writes the network's tangent. */
static void differentiate(const struct course *course, int k, const slope_row *nudges, struct slopes *slopes) {
  const struct node *node = course->nodes + k;
  float centre[NW];
  memcpy(centre, node->control, sizeof node->control), memcpy(centre + NU, node->state, sizeof node->state);
  struct step steps[GROUPS];
  for (int g = 0; g < GROUPS; g++) {
    lanes column;
    UNROLL for (int lane = 0; lane < LANES; lane++) column[lane] = g * LANES + lane;
    for (int i = 0; i < NW; i++) steps[g].w[i] = centre[i] + choose(column == (float)i, nudges->groups[g], splat(0));
  }
  advance(course, k, 0, GROUPS, steps);
  for (int g = 0; g < GROUPS; g++) {
    for (int i = 0; i < NX; i++) slopes->change[i].groups[g] = k < course->horizon ? steps[g].change[i] : splat(0);
    for (int e = 0; e < NE; e++) slopes->errors[e].groups[g] = steps[g].errors[e];
    for (int a = 0; a < NA; a++) slopes->output[a].groups[g] = course->model->layers ? steps[g].output[a] : splat(0);
  }
  for (int a = 0; a < NA; a++) course->tangents[k][a][NW] = slopes->output[a].at[NW];
  to_slopes(slopes->change, NX, nudges), to_slopes(slopes->errors, NE, nudges), to_slopes(slopes->output, NA, nudges);
  for (int a = 0; a < NA; a++) memcpy(course->tangents[k][a], slopes->output[a].at, sizeof centre);
  for (int i = 0; i < NW; i++) UNROLL for (int a = 0; a < NA; a++) course->tangents[k][a][NW] -= slopes->output[a].at[i] * centre[i];
}

INLINE void widen(const slope_row *from, row *to) {
  for (int j = 0; j < PACKS * PACK; j++) to->at[j] = from->at[j];
}

/* The Gauss-Newton Hessian. */
static void curvature_of(const struct slopes *slopes, const float *weights, row *total) {
  slope_row weighted[NE];
  for (int e = 0; e < NE; e++)
    UNROLL for (int g = 0; g < GROUPS; g++) weighted[e].groups[g] = weights[e >= STATE_ERRORS] * slopes->errors[e].groups[g];
  for (int i = 0; i < NW; i++) {
    lanes sums[GROUPS] = {0};
    slope_row sum;
    for (int e = 0; e < NE; e++) UNROLL for (int g = 0; g < GROUPS; g++) sums[g] += slopes->errors[e].at[i] * weighted[e].groups[g];
    UNROLL for (int g = 0; g < GROUPS; g++) sum.groups[g] = sums[g];
    widen(&sum, total + i);
  }
}

/* Adds to `sum` the NX `rows`, each times one of `factors`, which lie `stride` apart. */
INLINE void add_rows(const double *factors, int stride, const row *rows, row *sum) {
  pack sums[PACKS];
  UNROLL for (int p = 0; p < PACKS; p++) sums[p] = sum->packs[p];
  for (int m = 0; m < NX; m++) UNROLL for (int p = 0; p < PACKS; p++) sums[p] += factors[m * stride] * rows[m].packs[p];
  UNROLL for (int p = 0; p < PACKS; p++) sum->packs[p] = sums[p];
}

static void add_cost_to_go(const struct slopes *slopes, double (*to_go)[NX], row *total) {
  row dynamics[NX], weighted[NX] = {0};
  for (int i = 0; i < NX; i++) widen(slopes->change + i, dynamics + i), dynamics[i].at[NU + i] += 1;
  for (int i = 0; i < NX; i++) add_rows(to_go[i], 1, dynamics, weighted + i);
  for (int i = 0; i < NW; i++) add_rows((const double *)dynamics + i, PACKS * PACK, weighted, total + i);
}

/* Gauss-Jordan on the controls, which leaves [inverse, -gains] in their rows and the cost-to-go in the states' block. */
static void sweep_controls(row *total) {
  for (int u = 0; u < NU; u++) {
    const double inverse = 1 / total[u].at[u];
    row pivot = total[u];
    pivot.at[u] = 1;
    UNROLL for (int p = 0; p < PACKS; p++) pivot.packs[p] *= inverse;
    for (int i = 0; i < NW; i++) {
      const double factor = total[i].at[u];
      UNROLL for (int p = 0; p < PACKS; p++) total[i].packs[p] -= factor * pivot.packs[p];
      total[i].at[u] = -factor * inverse;
    }
    total[u] = pivot;
  }
}

/* Returns whether the controls' block is positive definite. */
static int cholesky(const row *covariance, float (*noise)[NU]) {
  double root[NU][NU];
  for (int i = 0; i < NU; i++) for (int j = 0; j <= i; j++) {
    double rest = covariance[i].at[j];
    for (int m = 0; m < j; m++) rest -= root[i][m] * root[j][m];
    if (i == j && !(rest > 0)) return 0;
    noise[i][j] = root[i][j] = i == j ? sqrt(rest) : rest / root[j][j];
  }
  return 1;
}

/* Writes the course's gains and tangents, and the lower triangles of `noise`. Returns 0 for a plan that has no shape. */
static int shape_along(const struct course *course, float (*noise)[NU][NU]) {
  slope_row nudges;
  struct slopes slopes;
  row total[NW];
  double to_go[NX][NX];
  for (int i = 0; i < GROUPS * LANES; i++) nudges.at[i] = i < NU ? NUDGE * span_of(course, i) / 8 : NUDGE;
  for (int k = course->horizon; k >= 0; k--) {
    differentiate(course, k, &nudges, &slopes);
    curvature_of(&slopes, course->weights[k], total);
    if (k < course->horizon) {
      add_cost_to_go(&slopes, to_go, total);
      for (int u = 0; u < NU; u++) {
        const double span = span_of(course, u), above = course->controls[k][u] - course->low[u];
        const double below = course->high[u] - course->controls[k][u], room = (above < below ? above : below) / span;
        total[u].at[u] = (total[u].at[u] + MIN_CURVATURE / (span * span)) * (room < AT_LIMIT ? HOLD : 1);
      }
      sweep_controls(total);
      if (!cholesky(total, noise[k])) return 0;
      for (int u = 0; u < NU; u++) for (int i = 0; i < NX; i++) course->gains[k][u][i] = -total[u].at[NU + i];
    }
    for (int i = 0; i < NX; i++) for (int j = 0; j < NX; j++) to_go[i][j] = (total[NU + i].at[NU + j] + total[NU + j].at[NU + i]) / 2;
  }
  return 1;
}

/* Finds the inequalities that a solution violates, and hands them to dual.h until there are none.
 * Its NumPy twin is planning/rti/cuts.py.
 *
 * A stage's `limits` are the rows of planning/limits/state.py: the point that walls hold, then each limit's value and
 * bound. A ball, which bounds a vector's length, is cut along the plan's own direction first. Its curvature enters the
 * cost, weighed by the last iteration's multiplier. Further cuts catch a step that leaves the ball elsewhere. */
#pragma once
#include "walls.h"
#include "dual.h"

#define SOURCES (NL + WALLS + 2 * NU) /* of cuts at one node: limits, walls, then each control's low and high end */

struct node_limits {
  double multipliers[NL + 1]; /* of the last iteration */
  double covered[NL + 1];     /* the largest excess that the limit's cuts know of */
  unsigned char is_cut[SOURCES];
};

struct limits {
  const struct scene *scene;
  const double *prices, *scales, *wall_prices; /* (horizon + 1, NL), (NL) and (horizon + 1) */
  struct node_limits *nodes;
  struct stage *stages;
  struct dual dual;
  int horizon, is_full;
};

INLINE void add_scaled(row *to, double factor, const row *from) {
  UNROLL for (int p = 0; p < PACKS; p++) to->packs[p] += factor * from->packs[p];
}

static __attribute__((noinline)) void add_single(row *to, double factor, const single_row *from) {
  UNROLL for (int p = 0; p < PACKS; p++) to->packs[p] += factor * doubled(from, p);
}

INLINE double planned_length(const single_row *values, int size) {
  double sum = 0;
  for (int i = 0; i < size; i++) sum += (double)values[i].at[NW] * values[i].at[NW];
  return sqrt(sum);
}

/* Multiplier times the Hessian of the length: the squares of the value's slopes, across its own direction. */
static void add_curvature(const struct limits *limits) {
  for (int k = 0; k <= limits->horizon; k++) KEEP_ROLLED for (int limit = 0; limit < NL; limit++) {
    struct stage *stage = limits->stages + k;
    const single_row *values = stage->limits + FIRST_ROWS[limit];
    const int size = FIRST_ROWS[limit + 1] - FIRST_ROWS[limit] - 1;
    const double multiplier = limits->nodes[k].multipliers[limit];
    if (size < 2 || !(multiplier > 0)) continue;
    const double length = planned_length(values, size) + TINY;
    const double weight = multiplier / larger(length, larger(values[size].at[NW], 0.1 * limits->scales[limit]));
    if (!stage->is_curved) memset(stage->curvature, 0, sizeof stage->curvature), stage->is_curved = 1;
    row along = {0};
    for (int i = 0; i < size; i++) add_single(&along, values[i].at[NW] / length, values + i);
    for (int i = 0; i < size; i++) {
      row across = {0};
      add_single(&across, 1, values + i);
      add_scaled(&across, -values[i].at[NW] / length, &along);
      for (int j = 0; j < NW; j++) if (across.at[j]) add_scaled(stage->curvature + j, weight * across.at[j], &across);
    }
  }
}

static void cut(struct limits *limits, const row *slope, int k, int source, double price, double scale) {
  limits->nodes[k].is_cut[source] = 1;
  /* The dual's cost is half the problem's. */
  limits->is_full |= !add_cut(&limits->dual, limits->stages, limits->horizon, *slope, k, source, price / 2, TOLERANCE * scale);
}

/* Each of these returns how many violations it finds. With `may_cut`, it also cuts them.
 * `rows` and `point` are the values that the stage's `limits` take at the solution. */

INLINE int check_limit(struct limits *limits, int k, int limit, const double *rows, int may_cut, int may_refine) {
  const struct stage *stage = limits->stages + k;
  const single_row *values = stage->limits + FIRST_ROWS[limit];
  const int size = FIRST_ROWS[limit + 1] - FIRST_ROWS[limit] - 1, is_cut = limits->nodes[k].is_cut[limit];
  const double price = limits->prices[k * NL + limit], scale = limits->scales[limit];
  if (!price || (is_cut && (size == 1 || !may_refine))) return 0;
  const double *moved = rows + FIRST_ROWS[limit];
  double square = 0;
  UNROLL for (int i = 0; i < size; i++) square += moved[i] * moved[i];
  const double length = size == 1 ? moved[0] : sqrt(square);
  if (!(length - moved[size] > (is_cut ? limits->nodes[k].covered[limit] + REFINEMENT * scale : TOLERANCE * scale))) return 0;
  if (!may_cut) return 1;
  const double planned = planned_length(values, size);
  const int is_along_plan = !is_cut && planned > larger(values[size].at[NW] / 2, TINY);
  row slope = {0};
  add_single(&slope, -1, values + size);
  for (int i = 0; i < size; i++)
    add_single(&slope, size == 1 ? 1 : is_along_plan ? values[i].at[NW] / planned : moved[i] / (length + TINY), values + i);
  cut(limits, &slope, k, limit, price, scale);
  return 1;
}

INLINE int check_walls(struct limits *limits, int k, const double *point, const int *slots, int count, int may_cut) {
  const struct stage *stage = limits->stages + k;
  int found = 0;
  for (int n = 0; n < count; n++) {
    const int slot = slots[n];
    const struct wall *wall = &limits->scene->walls[k][slot];
    if (!(wall->offset - dot3(wall->normal, point) > TOLERANCE * WALL_SCALE) || limits->nodes[k].is_cut[NL + slot]) continue;
    row slope = {0};
    slope.at[NW] = wall->offset;
    UNROLL for (int i = 0; i < 3; i++) add_single(&slope, -wall->normal[i], stage->limits + i);
    const double price = limits->wall_prices[k] * (slot == FLOOR_FACE ? FLOOR_PRIORITY : 1);
    if (may_cut) cut(limits, &slope, k, NL + slot, price, WALL_SCALE);
    found++;
  }
  return found;
}

INLINE int check_controls(struct limits *limits, int k) {
  const struct stage *stage = limits->stages + k;
  int found = 0;
  for (int u = 0; u < NU; u++) {
    const int is_high = stage->change.at[u] > stage->high[u], source = NL + WALLS + 2 * u + is_high;
    if (!(is_high || stage->change.at[u] < stage->low[u]) || limits->nodes[k].is_cut[source]) continue;
    row slope = {0};
    slope.at[u] = is_high ? 1 : -1, slope.at[NW] = is_high ? -stage->high[u] : stage->low[u];
    cut(limits, &slope, k, source, INFINITY, 1e-2 * larger(stage->high[u] - stage->low[u], 1e-3));
    found++;
  }
  return found;
}

static int check_all(struct limits *limits, int may_cut, int may_refine) {
  const struct scene *scene = limits->scene;
  int found = 0, slots[WALLS], count = 0;
  for (int slot = 0; slot < WALLS; slot++) /* a face is in use at every node or at none */
    if (slot < FACES ? scene->walls[0][slot].normal[slot / 2] != 0 : scene->obstacles) slots[count++] = slot;
  for (int k = 0; k <= limits->horizon; k++) {
    double rows[NC];
    if (NL || count) apply_rows(limits->stages[k].limits, NC, &limits->stages[k].change, rows);
    UNROLL for (int limit = 0; limit < NL; limit++) found += check_limit(limits, k, limit, rows, may_cut, may_refine);
    if (k) found += check_walls(limits, k, rows, slots, count, may_cut);
    if (may_cut && k < limits->horizon) found += check_controls(limits, k);
  }
  return found;
}

static void roll_out(struct limits *limits) {
  const double *z = (const double *)limits->dual.z;
  for (int k = 0; k < limits->horizon; k++) {
    struct stage *stage = limits->stages + k;
    UNROLL for (int u = NU - 1; u >= 0; u--) stage->change.at[u] = wish_of(stage, u) + z[k * NU + u] * stage->root[u];
    pass_on(stage);
  }
  for (int k = 0; k <= limits->horizon; k++) memset(limits->nodes[k].covered, 0, sizeof limits->nodes->covered);
  for (const struct cut *cut = limits->dual.cuts; cut < limits->dual.cuts + limits->dual.count; cut++) {
    double *covered = limits->nodes[cut->node].covered + (cut->source < NL ? cut->source : NL);
    *covered = larger(*covered, cut->excess);
  }
}

/* Keeps the multipliers and the controls' active set for the next iteration. Returns how many limits and walls bind. */
static int keep_solution(struct limits *limits) {
  int binding = 0;
  for (const struct cut *cut = limits->dual.cuts; cut < limits->dual.cuts + limits->dual.count; cut++) {
    const int end = cut->source - NL - WALLS;
    if (cut->status == LOOSE) continue;
    if (cut->source < NL) limits->nodes[cut->node].multipliers[cut->source] += cut->multiplier;
    if (end >= 0) limits->stages[cut->node].side[end / 2] = end % 2 ? 1 : -1;
    binding += end < 0;
  }
  return binding;
}

/* From a factorisation with every control free. Returns whether the solution is the optimum. */
static int solve_with_limits(struct limits *limits) {
  int budget = STEPS_PER_CUT * limits->dual.capacity;
  memset(limits->dual.z, 0, limits->dual.packs * sizeof(pack));
  for (int k = 0; k < limits->horizon; k++)
    UNROLL for (int u = 0; u < NU; u++) limits->stages[k].root[u] = sqrt(limits->stages[k].inverse_pivot[u]);
  roll_out(limits);
  const int ample = budget - limits->dual.capacity; /* after so many steps, time matters more than a ball's roundness */
  for (int round = 0; budget > 0 && !limits->is_full; round++) {
    if (!check_all(limits, 1, round < REFINING_ROUNDS && budget > ample)) break;
    budget = solve_dual(&limits->dual, budget);
    roll_out(limits);
  }
  return budget > 0 && !limits->is_full;
}

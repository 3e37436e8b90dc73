/* One real-time iteration: shift the plan, linearise along it, solve the QP, take the step. planning/rti/compiled.py drives it.
 *
 * Python owns all memory. Its arrays are row-major doubles with a row for each node, and `memory` is rti_memory_size()
 * zeroed bytes on a 64-byte boundary: a block, then horizon + 1 stages, LANES - 1 spare ones, each node's limits, and the
 * dual's arrays. */
#include "network.h"
#include "riccati.h"
#include "linearise.h"
#include "limits.h"
#include "shift.h"
#include "transpose.h"

struct job {
  const struct model *model;
  const struct scene *scene;
  double *states, *controls;
  const double *measured, *setpoints, *feedforward, *pushes, *times, *state_weights, *effort_weights, *low, *high;
  const float *damping;
  const double *prices, *scales, *wall_prices;
  struct block *memory;
  int horizon, network_at_every_stage, iterations;
  int sweeps, binding; /* out: Riccati sweeps, or 0 if the dual method took over; how many limits and walls bind */
  double tolerance;    /* of a control's range: an iteration that moves each by less is the last */
  double elapsed;      /* in: s since the last plan */
  double share;        /* of the last step, that was taken; 0 if no limit bound */
};

enum { DIVERGED = -1, UNFINISHED, SOLVED };

static struct stage *stages_of(const struct job *job) { return (struct stage *)(job->memory + 1); }

static __attribute__((noinline)) void gather(const struct job *job, int first) {
  struct block *block = job->memory;
  const int horizon = job->horizon;
  KEEP_ROLLED for (int lane = 0; lane < LANES; lane += 4) {
    int nodes[4], next[4], intervals[4];
    KEEP_ROLLED for (int i = 0; i < 4; i++) {
      /* The last node has no interval, and spare lanes repeat it. */
      const int at = lane + i, k = first + at < horizon ? first + at : horizon, last = k == horizon;
      nodes[i] = k, next[i] = k + !last, intervals[i] = k - last;
      block->given[AHEAD][at] = job->times[k], block->given[IS_LAST][at] = last;
      block->given[SPEED_MARGIN][at] = job->scene->margins[k][3];
      block->given[SPEED_MARGIN + 1][at] = job->scene->margins[horizon][4];
      block->duration[at] = job->times[next[i]] - job->times[k];
      block->weights[0][at] = job->state_weights[k], block->weights[1][at] = job->effort_weights[k];
    }
    to_lanes(job->states, NX, nodes, 0, block->state, lane);
    to_lanes(job->states, NX, nodes, next, block->gap, lane);
    to_lanes(job->controls, NU, intervals, 0, block->control, lane);
    to_lanes(job->pushes, NA, nodes, 0, block->push, lane);
    to_lanes(job->setpoints, AHEAD, nodes, 0, block->given, lane);
    to_lanes(job->feedforward, NR - FEEDFORWARD, nodes, 0, block->given + FEEDFORWARD, lane);
  }
  if (!first) for (int i = 0; i < NX + NR; i++) block->start[i] = i < NX ? block->state[i][0] : block->given[i - NX][0];
}

#define COUNT(table) ((int)(sizeof table / sizeof *table) - 1)

/* The block into `stage` and those after it. */
static __attribute__((noinline)) void scatter(const struct block *block, struct stage *stage) {
  const lanes *dynamics = (const lanes *)block->dynamics, *cost = (const lanes *)block->cost, *limits = (const lanes *)block->limits;
  for (int at = 0; at < NX * COLUMNS; at += 4) to_rows(dynamics + at, (float *)stage->dynamics + at, sizeof *stage);
  for (int n = 0; n < COUNT(COST_QUADS); n++) to_rows(cost + COST_QUADS[n], (float *)stage->cost + COST_QUADS[n], sizeof *stage);
  for (int n = 0; n < COUNT(LIMIT_QUADS); n++) to_rows(limits + LIMIT_QUADS[n], (float *)stage->limits + LIMIT_QUADS[n], sizeof *stage);
}

/* What the stage needs beyond the block's part. */
static void complete_stage(const struct job *job, int k) {
  struct stage *stage = stages_of(job) + k;
  stage->is_curved = 0;
  UNROLL for (int i = 0; i < 3; i++) job->scene->points[k][i] = stage->limits[i].at[NW];
  if (k == job->horizon) return;
  UNROLL for (int u = 0; u < NU; u++) {
    const double control = job->controls[k * NU + u], low = job->low[u] - control, high = job->high[u] - control;
    stage->low[u] = low, stage->high[u] = high, stage->side[u] = low >= 0 ? -1 : high <= 0;
  }
}

/* While limits bind, a long step that undoes the last is shortened. planning/rti/step_length.py gives the reason. */
static void choose_share(struct job *job) {
  double along = 0, square = 0;
  for (struct stage *stage = stages_of(job); job->binding && stage < stages_of(job) + job->horizon; stage++)
    UNROLL for (int u = 0; u < NU; u++) {
      const double move = stage->change.at[u] / larger(job->high[u] - job->low[u], 1e-6);
      along += move * stage->last_move[u], square += move * move, stage->last_move[u] = move;
    }
  const int undoes = job->share && along < 0 && square > LONG_STEP * LONG_STEP * job->horizon * NU;
  job->share = !job->binding ? 0 : undoes ? larger(job->share / 2, LEAST_SHARE) : job->share ? smaller(REGROWTH * job->share, 1) : 1;
}

INLINE int move_state(double *restrict state, double share, const double *restrict change) {
  long long insane = 0; /* as wide as a double, so that the loop becomes vectors */
  for (int i = 0; i < NX; i++) state[i] += share * change[i], insane |= !(fabs(change[i]) < MAX_CHANGE);
  return !insane;
}

/* Returns whether the new plan is still of a sane size. */
static int take_step(const struct job *job) {
  const double share = job->share ? job->share : 1;
  int sane = 1;
  for (int k = 0; k <= job->horizon; k++) {
    const struct stage *stage = stages_of(job) + k;
    sane &= move_state(job->states + k * NX, share, stage->change.at + NU);
    if (job->binding && QUATERNION >= 0) {
      double *q = job->states + k * NX + QUATERNION, inverse = 1 / sqrt(q[0] * q[0] + dot3(q + 1, q + 1));
      for (int i = 0; i < 4; i++) q[i] *= inverse;
    }
    for (int u = 0; u < NU && k < job->horizon; u++) {
      const double moved = job->controls[k * NU + u] + share * stage->change.at[u];
      const int side = stage->side[u] && share == 1 ? stage->side[u] : moved < job->low[u] ? -1 : moved > job->high[u];
      job->controls[k * NU + u] = side < 0 ? job->low[u] : side ? job->high[u] : moved;
      sane &= moved == moved;
    }
  }
  return sane;
}

/* While no limit binds, the Riccati solver's own active set is the quicker. Returns whether it has the optimum. */
static int solve(struct job *job, struct limits *limits) {
  struct stage *stages = limits->stages;
  if (job->binding) add_curvature(limits);
  memset(limits->nodes, 0, (job->horizon + 1) * sizeof *limits->nodes);
  begin_qp(stages, job->horizon);
  job->sweeps = job->binding ? 0 : solve_qp(stages, job->horizon);
  if (job->sweeps && !check_all(limits, 0, 0)) return SOLVED;
  free_controls(stages, job->horizon, job->sweeps ? -1 : job->horizon - 1);
  const int result = solve_with_limits(limits);
  job->sweeps = 0, job->binding = keep_solution(limits);
  return result;
}

static long nodes_size(int horizon) { return ((horizon + 1) * sizeof(struct node_limits) / 64 + 1) * 64; }

long rti_memory_size(int horizon) {
  return sizeof(struct block) + (horizon + LANES) * sizeof(struct stage) + nodes_size(horizon) + lay_out_dual(0, 0, horizon);
}

/* Where the QP lies in `memory`, in floats, for tests. */
void rti_layout(long *layout) {
  layout[0] = sizeof(struct block) / 4, layout[1] = sizeof(struct stage) / 4, layout[2] = COLUMNS;
}

static int iterate(struct job *job) {
  for (int first = 0; first <= job->horizon; first += LANES) {
    gather(job, first);
    linearise_block(job->model, job->memory, job->damping, job->network_at_every_stage);
    scatter(job->memory, stages_of(job) + first);
    for (int k = first; k < first + LANES && k <= job->horizon; k++) complete_stage(job, k);
  }
  place_walls(job->scene, job->setpoints, AHEAD);
  char *rest = (char *)(stages_of(job) + job->horizon + LANES);
  struct limits limits = {job->scene, job->prices, job->scales, job->wall_prices, (struct node_limits *)rest, stages_of(job),
                          .horizon = job->horizon};
  lay_out_dual(&limits.dual, rest + nodes_size(job->horizon), job->horizon);
  int result = solve(job, &limits);
  choose_share(job);
  if (!take_step(job)) {
    result = DIVERGED;
    memset(limits.stages, 0, (job->horizon + 1) * sizeof *limits.stages); /* a NaN may lie where nothing is copied to */
  }
  return result;
}

static int has_settled(const struct job *job) {
  for (int k = 0; k < job->horizon; k++)
    for (int u = 0; u < NU; u++)
      if (fabs(stages_of(job)[k].change.at[u]) >= job->tolerance * larger(job->high[u] - job->low[u], 1e-6)) return 0;
  return 1;
}

int rti_step(struct job *job) {
  const unsigned mode = flush_subnormals();
  if (job->elapsed > 0) {
    shift(job->states, NX, job->horizon + 1, job->times, job->elapsed);
    shift(job->controls, NU, job->horizon, job->times, job->elapsed);
  }
  int result = UNFINISHED;
  for (int i = 0; i < job->iterations && result != DIVERGED && !(i && has_settled(job)); i++) {
    memcpy(job->states, job->measured, NX * sizeof(double)); /* so the first dx stays zero */
    result = iterate(job);
  }
  restore_subnormals(mode);
  return result;
}

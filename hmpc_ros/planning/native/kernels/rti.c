/* One real-time iteration: shift the plan, linearise along it, solve the QP, take the step. planning/rti/compiled.py drives it.
 *
 * Python owns all memory. Its arrays are row-major doubles with a row for each node, and `memory` is rti_memory_size()
 * zeroed bytes on a 64-byte boundary: a block, then horizon + 1 stages, three spare ones, each node's limits, and the
 * dual's arrays. */
#include "network.h"
#include "riccati.h"
#include "linearise.h"
#include "limits.h"

struct job {
  const struct model *model;
  const struct scene *scene;
  double *states, *controls;
  const double *measured, *setpoints, *feedforward, *pushes, *times, *state_weights, *effort_weights, *low, *high, *damping;
  const double *prices, *scales, *wall_prices;
  struct block *memory;
  int horizon, network_at_every_stage;
  int sweeps, binding; /* out: Riccati sweeps, or 0 if the dual method took over; how many limits and walls bind */
  double share;        /* of the last step, that was taken; 0 if no limit bound */
};

enum { DIVERGED = -1, UNFINISHED, SOLVED };

static struct stage *stages_of(const struct job *job) { return (struct stage *)(job->memory + 1); }

static void shift(double *values, int size, int count, const double *times, double elapsed) {
  for (int k = 0, before = 0; k < count - 1; k++) {
    const double time = times[k] + elapsed;
    while (before < count - 2 && times[before + 1] <= time) before++;
    double along = (time - times[before]) / (times[before + 1] - times[before]);
    if (along > 1) along = 1;
    const double *from = values + before * size;
    for (int i = 0; i < size; i++) values[k * size + i] = from[i] + along * (from[size + i] - from[i]);
  }
}

static void gather(const struct job *job, int first) {
  struct block *block = job->memory;
  for (int lane = 0; lane < LANES; lane++) {
    /* The last node has no interval, and spare lanes repeat it. */
    const int k = first + lane < job->horizon ? first + lane : job->horizon, last = k == job->horizon;
    const double *state = job->states + k * NX, *next = last ? state : state + NX;
    for (int i = 0; i < NX; i++) block->state[i][lane] = state[i], block->midpoint[i][lane] = (state[i] + next[i]) / 2;
    for (int u = 0; u < NU; u++) block->control[u][lane] = job->controls[(k - last) * NU + u];
    for (int a = 0; a < NA; a++) block->push[a][lane] = job->pushes[k * NA + a];
    for (int i = 0; i < AHEAD; i++) block->given[i][lane] = job->setpoints[k * AHEAD + i];
    block->given[AHEAD][lane] = job->times[k], block->given[IS_LAST][lane] = last;
    block->given[SPEED_MARGIN][lane] = job->scene->margins[k][3];
    block->given[SPEED_MARGIN + 1][lane] = job->scene->margins[job->horizon][4];
    for (int i = FEEDFORWARD; i < NR; i++) block->given[i][lane] = job->feedforward[k * (NR - FEEDFORWARD) + i - FEEDFORWARD];
    block->duration[lane] = last ? 0 : job->times[k + 1] - job->times[k];
    block->weights[0][lane] = job->state_weights[k];
    block->weights[1][lane] = job->effort_weights[k];
  }
  if (!first) for (int i = 0; i < NX + NR; i++) block->start[i] = i < NX ? block->state[i][0] : block->given[i - NX][0];
}

typedef float quad __attribute__((vector_size(16), may_alias));
typedef double double_quad __attribute__((vector_size(32), aligned(16), may_alias));
#if defined(__clang__)
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

/* Four neighbouring entries of four lanes, transposed into the same place of four stages, and widened to double. */
INLINE void transpose(const lanes *entries, int first_lane, double *place) {
  quad in[4];
  UNROLL for (int i = 0; i < 4; i++) in[i] = ((const quad *)(entries + i))[first_lane / 4];
  const quad pairs[] = {SHUFFLE(in[0], in[1], 0, 4, 1, 5), SHUFFLE(in[2], in[3], 0, 4, 1, 5),
                        SHUFFLE(in[0], in[1], 2, 6, 3, 7), SHUFFLE(in[2], in[3], 2, 6, 3, 7)};
  const quad out[] = {SHUFFLE(pairs[0], pairs[1], 0, 1, 4, 5), SHUFFLE(pairs[0], pairs[1], 2, 3, 6, 7),
                      SHUFFLE(pairs[2], pairs[3], 0, 1, 4, 5), SHUFFLE(pairs[2], pairs[3], 2, 3, 6, 7)};
  UNROLL for (int i = 0; i < 4; i++)
    *(double_quad *)((char *)place + i * sizeof(struct stage)) = __builtin_convertvector(out[i], double_quad);
}

/* Four lanes of the block into `stage` and the three after it. */
static __attribute__((noinline)) void scatter(const struct block *block, int first_lane, struct stage *stage) {
  for (int n = 0; n < (int)(sizeof COST_QUADS / sizeof *COST_QUADS) - 1; n++) {
    const int i = COST_QUADS[n] / COLUMNS, j = COST_QUADS[n] % COLUMNS;
    transpose(block->cost[i] + j, first_lane, stage->cost[i].at + j);
  }
  for (int n = 0; n < (int)(sizeof LIMIT_QUADS / sizeof *LIMIT_QUADS) - 1; n++) {
    const int i = LIMIT_QUADS[n] / COLUMNS, j = LIMIT_QUADS[n] % COLUMNS;
    transpose(block->limits[i] + j, first_lane, stage->limits[i].at + j);
  }
  for (int i = 0; i < NX; i++)
    UNROLL for (int j = 0; j <= NW; j += 4) transpose(block->increment[i] + j, first_lane, stage->dynamics[i].at + j);
}

/* What the stage needs beyond the block's single-precision part. */
static void complete_stage(const struct job *job, int k) {
  struct stage *stage = stages_of(job) + k;
  for (int i = 0; i < NW; i++) stage->cost[i].at[i] += job->damping[i] * job->state_weights[k];
  for (int i = 0; i < 3; i++) job->scene->points[k][i] = stage->limits[i].at[NW];
  if (k == job->horizon) return;
  const double *state = job->states + k * NX, *control = job->controls + k * NU;
  for (int i = 0; i < NX; i++) {
    /* Only the increment is single precision, so a large coordinate costs no accuracy. */
    stage->dynamics[i].at[NU + i] += 1;
    stage->dynamics[i].at[NW] += state[i] - state[NX + i];
  }
  for (int u = 0; u < NU; u++) {
    stage->low[u] = job->low[u] - control[u];
    stage->high[u] = job->high[u] - control[u];
    stage->side[u] = stage->low[u] >= 0 ? -1 : stage->high[u] <= 0;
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

/* Returns whether the new plan is still of a sane size. */
static int take_step(const struct job *job) {
  const double share = job->share ? job->share : 1;
  int sane = 1;
  for (int k = 0; k <= job->horizon; k++) {
    const struct stage *stage = stages_of(job) + k;
    for (int i = 0; i < NX; i++) {
      job->states[k * NX + i] += share * stage->change.at[NU + i];
      sane &= fabs(stage->change.at[NU + i]) < MAX_CHANGE;
    }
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
  return sizeof(struct block) + (horizon + 4) * sizeof(struct stage) + nodes_size(horizon) + lay_out_dual(0, 0, horizon);
}

/* Where the QP lies in `memory`, in doubles, for tests. */
void rti_layout(long *layout) {
  layout[0] = sizeof(struct block) / 8, layout[1] = sizeof(struct stage) / 8, layout[2] = COLUMNS;
}

int rti_iterate(struct job *job, double elapsed) {
  const unsigned mode = flush_subnormals();
  if (elapsed > 0) {
    shift(job->states, NX, job->horizon + 1, job->times, elapsed);
    shift(job->controls, NU, job->horizon, job->times, elapsed);
  }
  memcpy(job->states, job->measured, NX * sizeof(double)); /* so the first dx stays zero */
  for (int first = 0; first <= job->horizon; first += LANES) {
    gather(job, first);
    linearise_block(job->model, job->memory, job->network_at_every_stage);
    for (int lane = 0; lane < LANES && first + lane <= job->horizon; lane++) {
      if (lane % 4 == 0) scatter(job->memory, lane, stages_of(job) + first + lane);
      complete_stage(job, first + lane);
    }
  }
  place_walls(job->scene, job->setpoints, AHEAD);
  char *rest = (char *)(stages_of(job) + job->horizon + 4);
  struct limits limits = {job->scene, job->prices, job->scales, job->wall_prices, (struct node_limits *)rest, stages_of(job),
                          .horizon = job->horizon};
  lay_out_dual(&limits.dual, rest + nodes_size(job->horizon), job->horizon);
  int result = solve(job, &limits);
  choose_share(job);
  if (!take_step(job)) {
    result = DIVERGED;
    memset(limits.stages, 0, (job->horizon + 1) * sizeof *limits.stages); /* a NaN may lie where nothing is copied to */
  }
  restore_subnormals(mode);
  return result;
}

/* One real-time iteration: shift the plan, linearise along it, solve the QP, take the step. planning/rti/compiled.py drives it.
 *
 * Python owns all memory. Its arrays are row-major doubles with a row for each node, and `memory` is rti_memory_size()
 * zeroed bytes on a 64-byte boundary: a block, then horizon + 1 stages, then three spare ones. */
#include "network.h"
#include "riccati.h"
#include "linearise.h"

struct job {
  const struct model *model;
  double *states, *controls;
  const double *measured, *setpoints, *times, *state_weights, *effort_weights, *low, *high, *damping;
  struct block *memory;
  int horizon, network_at_every_stage;
};

enum { DIVERGED = -1, UNSETTLED = 0 }; /* otherwise the result is the number of sweeps */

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
    for (int i = 0; i < NR; i++) block->setpoint[i][lane] = job->setpoints[k * NR + i];
    block->duration[lane] = last ? 0 : job->times[k + 1] - job->times[k];
    block->weights[0][lane] = job->state_weights[k];
    block->weights[1][lane] = job->effort_weights[k];
  }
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
  for (int i = 0; i < NX; i++)
    UNROLL for (int j = 0; j <= NW; j += 4) transpose(block->increment[i] + j, first_lane, stage->dynamics[i].at + j);
}

/* What the stage needs beyond the block's single-precision part. */
static void complete_stage(const struct job *job, int k) {
  struct stage *stage = stages_of(job) + k;
  for (int i = 0; i < NW; i++) stage->cost[i].at[i] += job->damping[i] * job->state_weights[k];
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

/* Returns whether the new plan is still of a sane size. */
static int take_step(const struct job *job) {
  int sane = 1;
  for (int k = 0; k <= job->horizon; k++) {
    const struct stage *stage = stages_of(job) + k;
    for (int i = 0; i < NX; i++) {
      job->states[k * NX + i] += stage->change.at[NU + i];
      sane &= fabs(stage->change.at[NU + i]) < MAX_CHANGE;
    }
    for (int u = 0; u < NU && k < job->horizon; u++) {
      const double moved = job->controls[k * NU + u] + stage->change.at[u];
      const int side = stage->side[u] ? stage->side[u] : moved < job->low[u] ? -1 : moved > job->high[u];
      job->controls[k * NU + u] = side < 0 ? job->low[u] : side ? job->high[u] : moved;
      sane &= moved == moved;
    }
  }
  return sane;
}

long rti_memory_size(int horizon) { return sizeof(struct block) + (horizon + 4) * sizeof(struct stage); }

/* Where the QP lies in `memory`, in doubles, for the fallback solver. */
void rti_layout(long *layout) {
  layout[0] = sizeof(struct block) / 8, layout[1] = sizeof(struct stage) / 8, layout[2] = COLUMNS;
}

int rti_iterate(const struct job *job, double elapsed) {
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
  int result = solve_qp(stages_of(job), job->horizon);
  if (result != UNSETTLED && !take_step(job)) result = DIVERGED;
  restore_subnormals(mode);
  return result;
}

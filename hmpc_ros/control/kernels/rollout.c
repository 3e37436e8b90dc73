/* Rollouts of the whole model with their costs, for LANES samples at once, in single precision.
 * Its NumPy twin is `ArrayRollouts` in control/cem_rollouts.py, which also says what the arrays mean.
 * `features`, `state_rate` and `errors` are generated from the `expressions` there.
 *
 * Python owns all memory. Arrays are row-major floats. Those that differ between samples have the sample as their last
 * axis, `count` long. `memory` is rollout_memory_size() bytes on a 64-byte boundary. */
#include "network.h"

#define NE (STATE_ERRORS + EFFORT_ERRORS)

struct job {
  const struct model *model;
  struct network_memory *memory;
  const float *durations, *weights; /* (horizon + 1) and (horizon + 1, 2): on the state's and the effort's errors */
  const float *low, *high;          /* (NU) */
  const float *start;               /* (NX) */
  const float *setpoints;           /* (horizon + 1, NR) */
  const float *states, *controls;   /* the plan: (horizon + 1, NX) and (horizon, NU) */
  const float *gains;               /* (horizon, NU, NX) */
  int horizon;
};

/* Lanes first ... first + LANES of `rows` rows. Lanes past `count` are read as zeros, and are not written. */
INLINE void load(lanes *to, const float *from, int rows, long first, long count) {
  for (int row = 0; row < rows; row++) {
    if (first + LANES <= count) memcpy(to + row, from + row * count + first, sizeof(lanes));
    else to[row] = splat(0), memcpy(to + row, from + row * count + first, (count - first) * sizeof(float));
  }
}

INLINE void store(float *to, const lanes *from, int rows, long first, long count) {
  for (int row = 0; row < rows; row++) {
    if (first + LANES <= count) memcpy(to + row * count + first, from + row, sizeof(lanes));
    else memcpy(to + row * count + first, from + row, (count - first) * sizeof(float));
  }
}

static void whole_rate(const struct job *job, const lanes *state, const lanes *control, lanes *rate) {
  const struct model *model = job->model;
  lanes inputs[NZ + 1], output[NA];
  if (model->layers) {
    features(model->numbers, state, control, inputs);
    network_value(model, job->memory, inputs, output);
  } else {
    UNROLL for (int a = 0; a < NA; a++) output[a] = splat(0);
  }
  state_rate(model->numbers, state, control, model->coefficients, output, rate);
}

/* The errors at a node, and the change of state over one RK4 step from it. */
static void advance(const struct job *job, const lanes *state, const lanes *control, const lanes *setpoint,
                    lanes duration, lanes *change, lanes *error) {
  static const float reaches[] = {0.5f, 0.5f, 1}, shares[] = {1.f / 3, 1.f / 3, 1.f / 6};
  lanes rate[NX], point[NX];
  whole_rate(job, state, control, rate);
  errors(job->model->numbers, state, control, rate + NX - NA, setpoint, error);
  UNROLL for (int i = 0; i < NX; i++) change[i] = duration * (1.f / 6) * rate[i];
  for (int stage = 0; stage < 3; stage++) {
    UNROLL for (int i = 0; i < NX; i++) point[i] = state[i] + reaches[stage] * duration * rate[i];
    whole_rate(job, point, control, rate);
    UNROLL for (int i = 0; i < NX; i++) change[i] += shares[stage] * duration * rate[i];
  }
}

/* Adds the plan's control and its feedback to the offset that `control` holds, and applies the limits. */
static void steer(const struct job *job, int k, const lanes *state, lanes *control) {
  for (int i = 0; i < NX; i++) {
    const lanes deviation = state[i] - job->states[k * NX + i];
    UNROLL for (int u = 0; u < NU; u++) control[u] += job->gains[(k * NU + u) * NX + i] * deviation;
  }
  UNROLL for (int u = 0; u < NU; u++)
    control[u] = lanes_min(lanes_max(control[u] + job->controls[k * NU + u], splat(job->low[u])), splat(job->high[u]));
}

long rollout_memory_size(void) { return sizeof(struct network_memory); }

/* `offsets` is (horizon, NU, count). `paths`, unless null, takes each node's (control, state): (horizon + 1, NU + NX, count). */
void rollout_samples(const struct job *job, long count, const float *offsets, float *costs, float *paths) {
  const unsigned mode = flush_subnormals();
  for (long first = 0; first < count; first += LANES) {
    lanes node[NU + NX], *control = node, *state = node + NU, setpoint[NR], change[NX], error[NE], cost = splat(0);
    for (int i = 0; i < NX; i++) state[i] = splat(job->start[i]);
    for (int k = 0; k <= job->horizon; k++) {
      if (k < job->horizon) load(control, offsets + k * NU * count, NU, first, count), steer(job, k, state, control);
      if (paths) store(paths + k * (NU + NX) * count, node, NU + NX, first, count);
      for (int i = 0; i < NR; i++) setpoint[i] = splat(job->setpoints[k * NR + i]);
      advance(job, state, control, setpoint, splat(job->durations[k]), change, error);
      lanes sums[2] = {splat(0), splat(0)};
      UNROLL for (int e = 0; e < NE; e++) sums[e >= STATE_ERRORS] += error[e] * error[e];
      cost += job->weights[2 * k] * sums[0] + job->weights[2 * k + 1] * sums[1];
      UNROLL for (int i = 0; i < NX; i++) state[i] += change[i];
    }
    store(costs, &cost, 1, first, count);
  }
  restore_subnormals(mode);
}

/* Unrelated points. The rows of `points` are (control, state, setpoint, duration), and those of `results` (change, errors). */
void rollout_points(const struct job *job, long count, const float *points, float *results) {
  const unsigned mode = flush_subnormals();
  for (long first = 0; first < count; first += LANES) {
    lanes point[NU + NX + NR + 1], result[NX + NE];
    load(point, points, NU + NX + NR + 1, first, count);
    advance(job, point + NU, point, point + NU + NX, point[NU + NX + NR], result, result + NX);
    store(results, result, NX + NE, first, count);
  }
  restore_subnormals(mode);
}

/* Rollouts of the whole model with their costs, for LANES samples at once, in single precision.
 * Its NumPy twin is `ArrayRollouts` in planning/cem/rollouts.py, which also says what the arrays mean.
 * `features`, `state_rate` and `errors` are generated from the `expressions` there.
 *
 * Python owns all memory. Arrays are row-major floats. Those that differ between samples have the sample as their last
 * axis, `count` long. `memory` is rollout_memory_size() bytes on a 64-byte boundary. */
#include "network.h"
#include "shape.h"

#define NE (STATE_ERRORS + EFFORT_ERRORS)

struct memory {
  lanes hidden[2][MAX_WIDTH];
};

struct job {
  const struct model *model;
  struct memory *memory;
  const float *durations, *weights; /* (horizon + 1) and (horizon + 1, 2): on the state's and the effort's errors */
  const float *low, *high;          /* (NU) */
  const float *start;               /* (NX) */
  const float *setpoints;           /* (horizon + 1, NR); each row ends with the map's push */
  const float *states, *controls;   /* the plan: (horizon + 1, NX) and (horizon, NU) */
  const float *gains;               /* (horizon, NU, NX) */
  int horizon, network_at_every_stage;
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

/* Written lane by lane, this becomes the CPU's own minimum and maximum. A NaN passes through. */
INLINE lanes clamped(lanes x, float low, float high) {
  float values[LANES];
  memcpy(values, &x, sizeof x);
  for (int lane = 0; lane < LANES; lane++) values[lane] = low > values[lane] ? low : values[lane];
  for (int lane = 0; lane < LANES; lane++) values[lane] = high < values[lane] ? high : values[lane];
  memcpy(&x, values, sizeof x);
  return x;
}

/* A minimax ratio of polynomials, within 2e-6. It takes half the time of lanes_tanh, whose last digit no ranking needs. */
INLINE lanes quick_tanh(lanes x) {
  x = clamped(x, -7, 7);
  const lanes s = x * x;
  return x * (0.999995687f + s * (0.123021669f + s * (2.27697466e-3f + s * 3.92994539e-6f))) /
         (1 + s * (0.456340151f + s * (2.10721132e-2f + s * 1.42349296e-4f)));
}

/* `count` neighbouring units of a layer, kept in registers from their first product to their activation. */
INLINE void units(int count, int hidden, const float *weights, const float *biases, int inputs, const lanes *in, lanes *out) {
  lanes sum[8];
  UNROLL for (int row = 0; row < count; row++) sum[row] = splat(biases[row]);
  for (int i = 0; i < inputs; i++) UNROLL for (int row = 0; row < count; row++) sum[row] += weights[row * inputs + i] * in[i];
  UNROLL for (int row = 0; row < count; row++) out[row] = hidden ? quick_tanh(sum[row]) : sum[row];
}

static void forward(const struct model *model, struct memory *memory, const lanes *in, lanes *out) {
  const float *weights = model->parameters;
  for (int layer = 0; layer < model->layers - 1; layer++) {
    const int inputs = model->sizes[layer], outputs = model->sizes[layer + 1];
    const float *biases = weights + inputs * outputs;
    lanes *hidden = memory->hidden[layer % 2];
    int row = 0;
    for (; row + 8 <= outputs; row += 8) units(8, 1, weights + row * inputs, biases + row, inputs, in, hidden + row);
    for (; row < outputs; row++) units(1, 1, weights + row * inputs, biases + row, inputs, in, hidden + row);
    in = hidden;
    weights = biases + outputs;
  }
  const int inputs = model->sizes[model->layers - 1];
  UNROLL for (int row = 0; row < NA; row += 8)
    units(NA - row < 8 ? NA - row : 8, 0, weights + row * inputs, weights + NA * inputs + row, inputs, in, out + row);
}

static void network_at(const struct job *job, const lanes *state, const lanes *control, lanes *output) {
  lanes inputs[NZ + 1];
  features(job->model->numbers, state, control, inputs);
  forward(job->model, job->memory, inputs, output);
}

/* The errors at a node, and the change of state over one RK4 step from it. The last node, which never `moves`, skips that.
 * Unless it is wanted at every stage, the network is evaluated once, halfway along the first stage, and held. */
static void advance(const struct job *job, const lanes *state, const lanes *control, const lanes *setpoint,
                    lanes duration, int moves, lanes *change, lanes *error) {
  static const float reaches[] = {0.5f, 0.5f, 1}, shares[] = {1.f / 3, 1.f / 3, 1.f / 6};
  const struct model *model = job->model;
  const lanes *push = setpoint + NR - NA;
  lanes rate[NX], point[NX], output[NA] = {0}, added[NA];
  state_rate(model->numbers, state, control, model->coefficients, push, rate);
  if (model->layers) {
    const lanes reach = job->network_at_every_stage ? splat(0) : 0.5f * duration;
    UNROLL for (int i = 0; i < NX; i++) point[i] = state[i] + reach * rate[i];
    network_at(job, point, control, output);
    UNROLL for (int a = 0; a < NA; a++) rate[NX - NA + a] += output[a];
  }
  errors(model->numbers, state, control, rate + NX - NA, setpoint, error);
  UNROLL for (int i = 0; i < NX; i++) change[i] = duration * (1.f / 6) * rate[i];
  for (int stage = 0; moves && stage < 3; stage++) {
    UNROLL for (int i = 0; i < NX; i++) point[i] = state[i] + reaches[stage] * duration * rate[i];
    if (model->layers && job->network_at_every_stage) network_at(job, point, control, output);
    UNROLL for (int a = 0; a < NA; a++) added[a] = output[a] + push[a];
    state_rate(model->numbers, point, control, model->coefficients, added, rate);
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

long rollout_memory_size(void) { return sizeof(struct memory); }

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
      advance(job, state, control, setpoint, splat(job->durations[k]), k < job->horizon, change, error);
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
    advance(job, point + NU, point, point + NU + NX, point[NU + NX + NR], 1, result, result + NX);
    store(results, result, NX + NE, first, count);
  }
  restore_subnormals(mode);
}

/* One step of CEM. planning/cem/compiled.py drives it, and its NumPy twin is planning/cem/interpreted.py.
 *
 * Python owns all memory. The headers give each array's layout, and those of `lanes` lie on 64-byte boundaries. */
#include "penalty.h"
#include "samples.h"
#include "shape.h"
#include "shift.h"

#define MOVE_BLOCKS (MOVES / LANES)

struct job {
  struct course course;
  struct penalty penalty;
  struct samples whole, part;
  const double *times, *windows; /* `windows` is (iterations, parts, horizon, NU) */
  const lanes (*multiples)[3];   /* of each way, for each block of moves */
  float (*ways)[3];
  lanes *moves, (*paths)[NW]; /* (MOVE_BLOCKS, horizon, NU) and (MOVE_BLOCKS, horizon + 1, NW) */
  double min_deviation, deviation, cost;
  int parts;
};

int cem_lanes(void) { return LANES; }

static void score_samples(const struct job *job, const struct samples *samples) {
  const int near = near_blocks(samples);
  roll_out(&job->course, samples->offsets, 1, near, samples->costs, NULL);
  roll_out(&job->course, block_at(samples, near), 0, all_blocks(samples) - near, samples->costs + near, NULL);
}

static void score_moves(const struct job *job, lanes *costs) { roll_out(&job->course, job->moves, 0, MOVE_BLOCKS, costs, job->paths); }

INLINE double within(double x, double low, double high) { return x > high ? high : x > low ? x : low; }

/* Takes the best of the moves. Returns the cost of staying put. */
static double move_plan(struct job *job, const struct samples *samples) {
  const struct course *course = &job->course;
  const int horizon = course->horizon, size = horizon * NU;
  lanes costs[MOVE_BLOCKS];
  for (int block = 0; block < MOVE_BLOCKS; block++) for (int i = 0; i < size; i++) {
    const lanes *multiples = job->multiples[block];
    job->moves[block * size + i] = multiples[0] * job->ways[i][0] + multiples[1] * job->ways[i][1] + multiples[2] * job->ways[i][2];
  }
  score_moves(job, costs);
  int best = 0;
  for (int place = 1; place < MOVES; place++) if (rank_of(costs, place) < rank_of(costs, best)) best = place;
  const int block = best / LANES, lane = best % LANES;
  for (int k = 0; k <= horizon; k++) {
    const lanes *w = job->paths[block * (horizon + 1) + k];
    for (int u = 0; u < NU && k < horizon; u++) course->controls[k][u] = within(w[u][lane], course->bounds[u], course->bounds[NU + u]);
    for (int i = 0; i < NX; i++) course->states[k][i] = w[NU + i][lane];
  }
  round_plan(course);
  const float *move = (const float *)(job->moves + block * size) + lane;
  carry_over(samples, move);
  const double wanted = sqrt(squared_length(samples, move, LANES) / size);
  const double growth = within(sqrt(wanted / job->deviation), 1 / MAX_GROWTH, MAX_GROWTH);
  job->deviation = within(job->deviation * growth, job->min_deviation, MAX_DEVIATION);
  job->cost = costs[block][lane];
  return costs[0][0];
}

/* Shifts the plan, and finds the points that the walls are then placed around. */
void cem_begin(const struct job *job, double elapsed) {
  const struct course *course = &job->course;
  const unsigned mode = flush_subnormals();
  if (elapsed > 0) {
    shift(*course->states, NX, course->horizon + 1, job->times, elapsed);
    shift(*course->controls, NU, course->horizon, job->times, elapsed);
    shift(job->whole.carried, NU * job->whole.carried_count, course->horizon, job->times, elapsed);
    if (job->parts > 1) shift(job->part.carried, NU * job->part.carried_count, course->horizon, job->times, elapsed);
  }
  round_plan(course);
  begin_rows(course, &job->penalty);
  restore_subnormals(mode);
}

/* Returns the cost of staying put. */
static double take_round(struct job *job, const struct samples *samples, const double *windows) {
  draw(samples, windows, job->deviation);
  score_samples(job, samples);
  rank_samples(samples);
  find_ways(samples, job->ways);
  return move_plan(job, samples);
}

static int search(struct job *job, int iterations) {
  const long size = job->course.horizon * NU;
  for (int iteration = 0, is_unsettled = 0; iteration < iterations; iteration++) {
    const int rounds = is_unsettled ? job->parts : 1;
    for (int round = 0; round < rounds; round++) {
      if ((is_unsettled || !iteration) && !shape_along(&job->course, job->whole.noise)) return 0;
      const double unmoved = take_round(job, rounds > 1 ? &job->part : &job->whole, job->windows + (iteration * job->parts + round) * size);
      if (!isfinite(job->cost)) return 0;
      is_unsettled = !(job->cost >= UNSETTLED * unmoved);
    }
  }
  return 1;
}

/* Returns whether the plan is still finite. */
int cem_search(struct job *job, int iterations) {
  const unsigned mode = flush_subnormals();
  complete_rows(&job->course, &job->penalty);
  const int is_sound = search(job, iterations);
  restore_subnormals(mode);
  return is_sound;
}

/* With the plan as the search left it. */
void cem_update_penalty(const struct job *job) { update_shifts(&job->course, &job->penalty); }

/* A whole round's rollouts again, and nothing else. */
void cem_roll_out(const struct job *job) {
  const unsigned mode = flush_subnormals();
  lanes costs[MOVE_BLOCKS];
  score_samples(job, &job->whole);
  score_moves(job, costs);
  restore_subnormals(mode);
}

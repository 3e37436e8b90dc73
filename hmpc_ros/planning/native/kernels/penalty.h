/* Each node's row of setpoints, limits and walls, and the multipliers of the limits. Its NumPy twin is
 * planning/cem/penalty.py, over planning/limits/packed.py, which says what a row holds.
 * `prepare`, `excesses` and `node_constants` are generated, and take one node in each lane. */
#pragma once
#include "rollout.h"

#define LEEWAYS (GIVEN_SIZE + NL)
#define CHOSEN (LEEWAYS + NL)

struct penalty {
  const double (*given)[GIVEN_SIZE], (*roots)[NL], *scales, (*walls)[WALLS][WALL_SIZE];
  double (*shifts)[NL], (*points)[3];
  float (*values)[NR];
};

/* Spare lanes repeat the last node. */
static void gather(const struct course *course, const struct penalty *penalty, int first, lanes *w, lanes *values) {
  for (int lane = 0; lane < LANES; lane++) {
    const int k = first + lane < course->horizon ? first + lane : course->horizon;
    for (int u = 0; w && u < NU; u++) w[u][lane] = course->nodes[k].control[u];
    for (int i = 0; w && i < NX; i++) w[NU + i][lane] = course->nodes[k].state[i];
    for (int i = 0; i < NR; i++) values[i][lane] = penalty->values[k][i];
  }
}

/* All of the rows but the walls; and the points to place those around. */
static void begin_rows(const struct course *course, const struct penalty *penalty) {
  lanes w[NW], values[NR], start[NX + GIVEN_SIZE], found[3 + NL];
  for (int k = 0; k <= course->horizon; k++) {
    for (int i = 0; i < GIVEN_SIZE; i++) penalty->values[k][i] = penalty->given[k][i];
    for (int i = 0; i < NL; i++) penalty->values[k][GIVEN_SIZE + i] = penalty->roots[k][i];
    for (int a = 0; a < NA; a++) penalty->values[k][NR - NA + a] = course->pushes[k][a];
  }
  for (int i = 0; i < NX + GIVEN_SIZE; i++) start[i] = splat(i < NX ? course->start[i] : penalty->given[0][i - NX]);
  for (int first = 0; first <= course->horizon; first += LANES) {
    gather(course, penalty, first, w, values);
    for (int i = 0; !first && i < NX; i++) w[NU + i][0] = course->start[i];
    prepare(course->model->numbers, w + NU, w, values, start, found);
    for (int lane = 0, k = first; lane < LANES && k <= course->horizon; lane++, k++) {
      for (int i = 0; i < 3; i++) penalty->points[k][i] = found[i][lane];
      for (int i = 0; i < NL; i++) penalty->values[k][LEEWAYS + i] = found[3 + i][lane] - penalty->shifts[k][i] * penalty->scales[i];
    }
  }
}

/* The floor, and then the tightest of the others, in their own order. */
static void choose_walls(const double (*walls)[WALL_SIZE], const double *point, float *chosen) {
  double room[WALLS];
  for (int i = 0; i < WALLS; i++) {
    const double *wall = walls[i], gap = wall[0] * point[0] + wall[1] * point[1] + wall[2] * point[2] - wall[3];
    room[i] = i == FLOOR_FACE ? -INFINITY : (wall[0] || wall[1] || wall[2]) && gap == gap ? gap : INFINITY;
  }
  for (int i = 0, slot = 1; i < WALLS; i++) {
    int tighter = 0;
    for (int j = 0; j < WALLS; j++) tighter += j < i ? room[j] <= room[i] : room[j] < room[i];
    if (i != FLOOR_FACE && (tighter > TIGHTEST || slot > TIGHTEST)) continue;
    float *to = chosen + 4 * (i == FLOOR_FACE ? 0 : slot++);
    for (int j = 0; j < 4; j++) to[j] = walls[i][j];
  }
}

static void complete_rows(const struct course *course, const struct penalty *penalty) {
  lanes values[NR], constants[NK];
  for (int k = 0; k <= course->horizon; k++) choose_walls(penalty->walls[k], penalty->points[k], penalty->values[k] + CHOSEN);
  for (int first = 0; first <= course->horizon; first += LANES) {
    gather(course, penalty, first, NULL, values);
    node_constants(course->model->numbers, values, constants);
    for (int lane = 0, k = first; lane < LANES && k <= course->horizon; lane++, k++)
      for (int i = 0; i < NK; i++) course->constants[k][i] = constants[i][lane];
  }
}

static void update_shifts(const struct course *course, const struct penalty *penalty) {
  lanes w[NW], values[NR], beyond[NL];
  for (int first = 0; first <= course->horizon; first += LANES) {
    gather(course, penalty, first, w, values);
    excesses(course->model->numbers, w + NU, w, values, beyond);
    for (int lane = 0, k = first; lane < LANES && k <= course->horizon; lane++, k++) for (int i = 0; i < NL; i++) {
      const double old = penalty->shifts[k][i], shift = old + PACE * (beyond[i][lane] / penalty->scales[i] - old);
      penalty->shifts[k][i] = !(penalty->roots[k][i] > 0 && shift > 0) ? 0 : shift < MAX_SHIFT ? shift : MAX_SHIFT;
    }
  }
}

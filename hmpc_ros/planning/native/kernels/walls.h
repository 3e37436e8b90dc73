/* The fence, the floor and the obstacles, as planes around each node. Its NumPy twin, which gives the reasons, is
 * planning/limits/walls.py. planning/native/kernel_walls.py owns the memory: row-major doubles, a row for each node. */
#pragma once
#include "shapes.h"

#define WALLS (FACES + NEAREST)

struct wall {
  double normal[3], offset, boundary, owner, straying;
};

struct sweep { /* all that is read of an obstacle which is far away */
  double centre[3], velocity[3], extent[3];
};

struct sight { /* one node, from one obstacle's centre */
  double seen[3], normal[3], distance, own_normal[3], own_distance;
};

struct surroundings {
  double time, radius, room, ignore_below, lowest_goal;
  _Bool avoids, has_floor;
};

struct scene {
  const struct sweep *sweeps;
  const struct body *bodies;
  const struct surroundings *around;
  const double *times, *recovered, *least_margins, *free_axes, (*fence)[3], (*margins)[5];
  double (*points)[3];
  struct wall (*walls)[WALLS];
  struct sight *sights;
  double (*distances)[NEAREST];
  double most_recovered, min_height, seen_at; /* `seen_at` is the obstacles' time */
  int obstacles, nodes;
};

INLINE double age_of(const struct scene *scene) { return scene->around->time - scene->seen_at; }

INLINE double leeway(const struct scene *scene, int k, double first_excess, double margin) {
  const double owed = larger(first_excess + margin, 0);
  return owed - scene->recovered[k] * smaller(owed, scene->most_recovered) - margin;
}

static void place_faces(const struct scene *scene, double below_reference) {
  for (int face = 0; face < FACES; face++) {
    const int axis = face / 2;
    const double low = scene->fence[0][axis], high = scene->fence[1][axis], sign = face % 2 ? -1 : 1;
    const int is_floor = face == FLOOR_FACE && scene->around->has_floor && low < scene->min_height && scene->min_height <= below_reference;
    const double boundary = is_floor ? scene->min_height : face % 2 ? -high : low;
    const double room = smaller(WIDEST_SHARE * (high - low), is_floor ? below_reference - boundary : INFINITY);
    const double first_excess = boundary - sign * scene->points[0][axis];
    if (!scene->free_axes[axis] || !(first_excess > -FAR)) {
      for (int k = 0; k < scene->nodes && scene->walls[k][face].normal[axis]; k++)
        scene->walls[k][face] = (struct wall){{0}, -1, -1, FENCE};
      continue;
    }
    for (int k = 0; k < scene->nodes; k++) {
      const double margin = smaller(larger(scene->margins[k][axis], scene->least_margins[k]), room);
      struct wall *wall = &scene->walls[k][face];
      wall->normal[axis] = sign, wall->boundary = boundary, wall->owner = is_floor ? FLOOR : FENCE;
      wall->offset = boundary - leeway(scene, k, first_excess, margin);
    }
  }
}

INLINE void take_plane(struct sight *sight, double distance, const double *normal) {
  sight->distance = distance;
  memcpy(sight->normal, normal, sizeof sight->normal);
}

static void take_closest_approaches(const struct scene *scene, const struct body *body) {
  for (struct sight *from = scene->sights, *to = from + 1; to < scene->sights + scene->nodes; from++, to++) {
    double step[3], point[3], normal[3];
    UNROLL for (int i = 0; i < 3; i++) step[i] = to->seen[i] - from->seen[i];
    const double nearing = -dot3(from->own_normal, step), leaving = dot3(to->own_normal, step);
    if (!(nearing > 1e-6 && leaving > 1e-6)) continue;
    const double share = smaller(larger((from->own_distance - to->own_distance + leaving) / (nearing + leaving), 0), 1);
    UNROLL for (int i = 0; i < 3; i++) point[i] = from->seen[i] + share * step[i];
    const double distance = distance_from(body, point, normal);
    if (distance < from->distance) take_plane(from, distance, normal);
    if (distance < to->distance) take_plane(to, distance, normal);
  }
}

/* How deep the nodes from `entry` on lie behind the plane of this normal. Only those nearer than `within` count. */
static double depth_behind(const struct scene *scene, const struct body *body, const double *normal, int entry, double within) {
  double least = INFINITY;
  for (int k = entry; k < scene->nodes; k++)
    if (scene->sights[k].distance < within) least = smaller(least, dot3(normal, scene->sights[k].seen));
  return support_of(body, normal) - least;
}

static void unblock(const struct scene *scene, const struct body *body, int entry) {
  struct sight *sights = scene->sights;
  const struct sight *before = sights + (entry ? entry - 1 : 0), *after = sights + entry + (entry + 1 < scene->nodes);
  double travel[3], best[3], within = INFINITY;
  for (int i = 0; i < 3; i++) travel[i] = after->seen[i] - before->seen[i], best[i] = before->normal[i];
  double least = depth_behind(scene, body, best, entry, within);
  for (int way = 0; entry && way < 7; way++) {
    double axis[3], side[3];
    for (int i = 0; i < 3; i++) axis[i] = (way < 3 ? 1 : -1) * body->rotation[i][way % 3];
    if (way == 6) cross3(sights[entry].seen, travel, axis);
    cross3(travel, axis, side);
    for (int i = 0; i < 3; i++) side[i] *= scene->free_axes[i];
    const double length = sqrt(dot3(side, side));
    if (!(length > 1e-12 && side[2] > STEEPEST_DODGE * length)) continue;
    for (int i = 0; i < 3; i++) side[i] /= length;
    const double depth = depth_behind(scene, body, side, entry, scene->around->radius);
    if (depth < least) least = depth, within = scene->around->radius, memcpy(best, side, sizeof best);
  }
  const double support = support_of(body, best);
  for (int k = entry; k < scene->nodes; k++)
    if (sights[k].distance < within) take_plane(sights + k, dot3(best, sights[k].seen) - support, best);
}

/* Its wall joins a node's, which are sorted by distance, if it is among the nearest. */
static void keep_nearest(const struct scene *scene, int obstacle, int k, double first_excess) {
  const struct sight *sight = scene->sights + k;
  const struct sweep *sweep = scene->sweeps + obstacle;
  struct wall *walls = scene->walls[k] + FACES;
  double *distances = scene->distances[k], centre[3], margin[3];
  int slot = NEAREST - 1;
  for (; slot && sight->distance < distances[slot - 1]; slot--) walls[slot] = walls[slot - 1], distances[slot] = distances[slot - 1];
  UNROLL for (int i = 0; i < 3; i++) {
    walls[slot].normal[i] = sight->normal[i], margin[i] = sight->normal[i] * scene->margins[k][i];
    centre[i] = sweep->centre[i] + (age_of(scene) + scene->times[k]) * sweep->velocity[i];
  }
  distances[slot] = sight->distance, walls[slot].owner = obstacle;
  walls[slot].boundary = dot3(sight->normal, centre) + support_of(scene->bodies + obstacle, sight->normal) + scene->around->radius;
  walls[slot].straying = STRAY_SHARE * scene->times[k] * smaller(sqrt(dot3(sweep->velocity, sweep->velocity)), STRAY_SPEED);
  const double kept = larger(smaller(sqrt(dot3(margin, margin)), scene->around->room), scene->least_margins[k]);
  walls[slot].offset = walls[slot].boundary - leeway(scene, k, first_excess, kept + walls[slot].straying);
  const struct wall *floor = &scene->walls[k][FLOOR_FACE];
  const double lowest[3] = {scene->points[k][0], scene->points[k][1], floor->offset + HEADROOM};
  if (sight->normal[2] < OVERHEAD && floor->normal[2]) walls[slot].offset = smaller(walls[slot].offset, dot3(sight->normal, lowest));
}

static void place_obstacle(const struct scene *scene, int obstacle) {
  const struct sweep *sweep = scene->sweeps + obstacle;
  const struct body *body = scene->bodies + obstacle;
  double first[3];
  UNROLL for (int i = 0; i < 3; i++) first[i] = scene->points[0][i] - sweep->centre[i] - age_of(scene) * sweep->velocity[i];
  const double skew[3] = {-first[1] * scene->free_axes[0], first[0] * scene->free_axes[1], 0};
  const double stretch = SKEW / (sqrt(dot3(skew, skew)) + 1e-9);
  for (int k = 0; k < scene->nodes; k++) {
    struct sight *sight = scene->sights + k;
    UNROLL for (int i = 0; i < 3; i++)
      sight->seen[i] = scene->points[k][i] - sweep->centre[i] - (age_of(scene) + scene->times[k]) * sweep->velocity[i] + stretch * skew[i];
    sight->own_distance = distance_from(body, sight->seen, sight->own_normal);
    take_plane(sight, sight->own_distance, sight->own_normal);
  }
  const double first_excess = scene->around->radius - dot3(scene->sights->normal, first) + support_of(body, scene->sights->normal);
  take_closest_approaches(scene, body);
  int entry = 0;
  while (entry < scene->nodes && !(scene->sights[entry].distance < 0)) entry++;
  if (entry < scene->nodes) unblock(scene, body, entry);
  for (int k = 0; k < scene->nodes; k++)
    if (scene->sights[k].distance < scene->distances[k][NEAREST - 1]) keep_nearest(scene, obstacle, k, first_excess);
}

/* Around `points`. `setpoints` has `stride` numbers for each node. */
void place_walls(const struct scene *scene, const double *setpoints, int stride) {
  double lowest = INFINITY, margin = 0, low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
  for (int k = 0; k < scene->nodes; k++) {
    lowest = smaller(lowest, setpoints[k * stride + 2]);
    for (struct wall *wall = scene->walls[k] + FACES; wall < scene->walls[k] + WALLS && wall->owner >= 0; wall++)
      *wall = (struct wall){{0}, -1, -1, FENCE};
  }
  place_faces(scene, (scene->around->lowest_goal > -INFINITY ? scene->around->lowest_goal : lowest) - BELOW_REFERENCE);
  if (!scene->obstacles || !scene->around->avoids) return;
  for (int k = 0; k < scene->nodes; k++) UNROLL for (int i = 0; i < 3; i++) {
    low[i] = smaller(low[i], scene->points[k][i]), high[i] = larger(high[i], scene->points[k][i]);
    margin = larger(margin, scene->margins[k][i]);
  }
  const double reach = scene->around->radius + margin + NEAR, half = scene->times[scene->nodes - 1] / 2;
  for (int k = 0; k < scene->nodes; k++) UNROLL for (int slot = 0; slot < NEAREST; slot++) scene->distances[k][slot] = reach;
  for (int obstacle = 0; obstacle < scene->obstacles; obstacle++) {
    const struct sweep *sweep = scene->sweeps + obstacle;
    int is_near = 1;
    UNROLL for (int i = 0; i < 3; i++) {
      const double apart = fabs(sweep->centre[i] + (age_of(scene) + half) * sweep->velocity[i] - (low[i] + high[i]) / 2);
      is_near &= apart - half * fabs(sweep->velocity[i]) - sweep->extent[i] < reach + (high[i] - low[i]) / 2;
    }
    if (is_near && sweep->centre[2] + sweep->extent[2] > scene->around->ignore_below) place_obstacle(scene, obstacle);
  }
}

/* Distances to one obstacle, in double precision. Its NumPy twin is planning/limits/obstacles.py. */
#pragma once

enum { SPHERE, CYLINDER, BOX };
#define TINY 1e-9

struct body {
  double rotation[3][3], half[3], shape;
};

INLINE double dot3(const double *a, const double *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
INLINE double larger(double a, double b) { return a > b ? a : b; }
INLINE double smaller(double a, double b) { return a < b ? a : b; }

INLINE void cross3(const double *a, const double *b, double *out) {
  UNROLL for (int i = 0; i < 3; i++) out[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
}

INLINE void to_body(const struct body *body, const double *world, double *local) {
  UNROLL for (int i = 0; i < 3; i++)
    local[i] = body->rotation[0][i] * world[0] + body->rotation[1][i] * world[1] + body->rotation[2][i] * world[2];
}

INLINE double from_ellipsoid(int size, const double *given, const double *radii, double *normal) {
  double point[3], stretch = 0, length = 0, along = 0, support = 0;
  UNROLL for (int i = 0; i < size; i++) point[i] = given[i] + (fabs(given[i]) < TINY ? TINY : 0);
  if (radii[0] == radii[1] && radii[0] == radii[size - 1]) {
    UNROLL for (int i = 0; i < size; i++) length += point[i] * point[i];
    length = sqrt(length);
    UNROLL for (int i = 0; i < size; i++) normal[i] = point[i] * (1 / length);
    return length - radii[0];
  }
  for (int iteration = 0; iteration < ELLIPSE_ITERATIONS; iteration++) {
    double sum = 0, slope = 0;
    UNROLL for (int i = 0; i < size; i++) {
      const double inverse = 1 / (radii[i] * radii[i] + stretch), part = radii[i] * point[i] * inverse;
      sum += part * part, slope += part * part * inverse;
    }
    stretch = larger(stretch + (sqrt(sum) - 1) * sum / slope, 0);
  }
  UNROLL for (int i = 0; i < size; i++) normal[i] = point[i] / (radii[i] * radii[i] + stretch), length += normal[i] * normal[i];
  UNROLL for (int i = 0; i < size; i++) {
    normal[i] *= 1 / sqrt(length);
    along += normal[i] * point[i], support += normal[i] * radii[i] * normal[i] * radii[i];
  }
  return along - sqrt(support);
}

INLINE double from_corner(int size, const double *gaps, double *shares) {
  double outside = 0;
  int nearest = 0;
  UNROLL for (int i = 0; i < size; i++) {
    shares[i] = larger(gaps[i], 0), outside += shares[i] * shares[i];
    if (gaps[i] > gaps[nearest]) nearest = i;
  }
  if (outside <= larger(gaps[nearest] * shares[nearest], TINY * TINY)) { /* before one face, or inside */
    UNROLL for (int i = 0; i < size; i++) shares[i] = i == nearest;
    return gaps[nearest];
  }
  outside = sqrt(outside);
  UNROLL for (int i = 0; i < size; i++) shares[i] *= 1 / outside;
  return outside;
}

/* From an offset from the centre. Both it and the outward normal are in the world frame. */
static double distance_from(const struct body *body, const double *offset, double *normal) {
  double point[3], local[3], gaps[3], distance;
  to_body(body, offset, point);
  if (body->shape == SPHERE) {
    distance = from_ellipsoid(3, point, body->half, local);
  } else if (body->shape == CYLINDER) {
    double shares[2];
    gaps[0] = from_ellipsoid(2, point, body->half, local), gaps[1] = fabs(point[2]) - body->half[2];
    distance = from_corner(2, gaps, shares);
    local[0] *= shares[0], local[1] *= shares[0], local[2] = copysign(shares[1], point[2]);
  } else {
    UNROLL for (int i = 0; i < 3; i++) gaps[i] = fabs(point[i]) - body->half[i];
    distance = from_corner(3, gaps, local);
    UNROLL for (int i = 0; i < 3; i++) local[i] = copysign(local[i], point[i]);
  }
  UNROLL for (int i = 0; i < 3; i++) normal[i] = dot3(body->rotation[i], local);
  return distance;
}

/* How far the body reaches from its centre, along a unit normal. */
static double support_of(const struct body *body, const double *normal) {
  double at[3];
  to_body(body, normal, at);
  UNROLL for (int i = 0; i < 3; i++) at[i] = fabs(at[i]) * body->half[i];
  if (body->shape == SPHERE) return sqrt(dot3(at, at));
  return at[2] + (body->shape == BOX ? at[0] + at[1] : sqrt(at[0] * at[0] + at[1] * at[1]));
}

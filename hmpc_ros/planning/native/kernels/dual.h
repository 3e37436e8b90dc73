/* The QP with inequalities, by a dual active-set method on top of one Riccati factorisation.
 *
 * With every control free, that factorisation turns the cost into ½‖z‖², where z has an entry for each control of each
 * stage. A backward pass turns an inequality on one stage into `value + direction · z ≤ 0`. Its multiplier is bounded by
 * its price, which is an exact penalty: it gives way only where keeping it would cost more than that.
 * Only inequalities that have been found violated become cuts. Its twin is DAQP, in planning/rti/condensed_qp.py. */
#pragma once

enum { LOOSE, TIGHT, PASSED }; /* the multiplier is zero, between, or at the price */

struct cut {
  double value, excess, multiplier, price, tolerance;
  pack *direction;
  int packs, status, node, source; /* `packs` of the direction are not zero; `source` is the caller's */
};

struct dual {
  struct cut *cuts;
  pack *directions, *z;
  double *cholesky, *work; /* of the tight cuts' Gram matrix: packed rows, with the inverse of the diagonal */
  int *tight;
  int count, tight_count, capacity, packs;
};

#define CHOLESKY_ROW(dual, i) ((dual)->cholesky + (i) * ((i) + 1) / 2)

static int dual_capacity(int horizon) { return horizon * (2 * NU + 8) < MAX_CUTS ? horizon * (2 * NU + 8) + 32 : MAX_CUTS; }

/* Lays the arrays out in `memory`, and returns the bytes that they take. */
static long lay_out_dual(struct dual *dual, char *memory, int horizon) {
  const long capacity = dual_capacity(horizon), packs = horizon * NU / PACK + 1, rank = packs * PACK + 1;
  const long ends[] = {packs * sizeof(pack), (capacity + 1) * packs * sizeof(pack), rank * (rank + 1) * 4,
                       2 * rank * 8, capacity * sizeof(struct cut), rank * sizeof(int)};
  long at[7] = {0};
  for (int i = 0; i < 6; i++) at[i + 1] = at[i] + ends[i];
  if (memory)
    *dual = (struct dual){(struct cut *)(memory + at[4]), (pack *)(memory + at[1]), (pack *)memory, (double *)(memory + at[2]),
                          (double *)(memory + at[3]), (int *)(memory + at[5]), 0, 0, capacity, packs};
  return at[6];
}

INLINE double product(const pack *a, const pack *b, int packs) {
  pack even = {0}, odd = {0};
  int p = 0;
  for (; p + 1 < packs; p += 2) even += a[p] * b[p], odd += a[p + 1] * b[p + 1];
  if (p < packs) even += a[p] * b[p];
  double total = 0;
  UNROLL for (int i = 0; i < PACK; i++) total += even[i] + odd[i];
  return total;
}

/* Asks that slope · (w, 1) ≤ 0 at one node. Returns 0 if there is no room for it. */
static int add_cut(struct dual *dual, const struct stage *stages, int horizon, row slope, int node, int source, double price,
                   double tolerance) {
  if (dual->count == dual->capacity) return 0;
  pack *direction = dual->directions + (long)dual->count * dual->packs;
  const int packs = ((node < horizon ? node + 1 : horizon) * NU + PACK - 1) / PACK;
  direction[packs - 1] = (pack){0};
  for (int k = node; k >= 0; k--) {
    if (k < horizon) UNROLL for (int u = 0; u < NU; u++) {
      const double share = slope.at[u] * stages[k].inverse_pivot[u];
      direction[(k * NU + u) / PACK][(k * NU + u) % PACK] = slope.at[u] * stages[k].root[u];
      UNROLL for (int p = u / PACK; p < PACKS; p++) slope.packs[p] -= share * stages[k].factor[u].packs[p];
    }
    if (!k) break;
    pack sum[2][PACKS] = {0};
    sum[0][NW / PACK][NW % PACK] = slope.at[NW];
    UNROLL for (int i = 0; i < NX; i++)
      UNROLL for (int p = 0; p < PACKS; p++) sum[i % 2][p] += slope.at[NU + i] * doubled(stages[k - 1].dynamics + i, p);
    UNROLL for (int p = 0; p < PACKS; p++) slope.packs[p] = sum[0][p] + sum[1][p];
  }
  dual->cuts[dual->count++] = (struct cut){slope.at[NW], 0, 0, price, tolerance, direction, packs, LOOSE, node, source};
  return 1;
}

/* The cut that is furthest from where its status says it is, or null. */
static struct cut *most_wrong(struct dual *dual) {
  struct cut *worst = 0;
  double most = 1;
  for (struct cut *cut = dual->cuts; cut < dual->cuts + dual->count; cut++) {
    cut->excess = cut->status == TIGHT ? 0 : cut->value + product(cut->direction, dual->z, cut->packs);
    const double wrong = cut->status == PASSED ? -cut->excess : cut->excess;
    if (wrong > most * cut->tolerance) most = wrong / cut->tolerance, worst = cut;
  }
  return worst;
}

INLINE void raise_multiplier(struct dual *dual, struct cut *cut, double change) {
  cut->multiplier += change;
  for (int p = 0; p < cut->packs; p++) dual->z[p] -= change * cut->direction[p];
}

/* Takes a row and a column out of the Cholesky factor, which is a rank-one update of what follows them. */
static void release(struct dual *dual, int place, int status) {
  double *spare = dual->work;
  dual->cuts[dual->tight[place]].status = status;
  const int count = --dual->tight_count;
  for (int i = place; i < count; i++) {
    double *to = CHOLESKY_ROW(dual, i);
    const double *from = CHOLESKY_ROW(dual, i + 1);
    spare[i] = from[place], dual->tight[i] = dual->tight[i + 1];
    for (int j = 0; j <= i; j++) to[j] = from[j + (j >= place)];
  }
  for (int j = place; j < count; j++) {
    const double diagonal = 1 / CHOLESKY_ROW(dual, j)[j], inverse = 1 / sqrt(diagonal * diagonal + spare[j] * spare[j]);
    const double cosine = diagonal * inverse, sine = spare[j] * inverse;
    CHOLESKY_ROW(dual, j)[j] = inverse;
    for (int i = j + 1; i < count; i++) {
      double *entry = CHOLESKY_ROW(dual, i) + j;
      const double old = *entry;
      *entry = cosine * old + sine * spare[i], spare[i] = cosine * spare[i] - sine * old;
    }
  }
}

/* Moves one cut's multiplier while the tight cuts stay tight, until it or one of them changes status.
 * Returns whether this cut has its new status. */
static int advance_cut(struct dual *dual, struct cut *cut, double sign) {
  const int count = dual->tight_count;
  double *last = CHOLESKY_ROW(dual, count), *rates = dual->work;
  const double square = product(cut->direction, cut->direction, cut->packs);
  double curvature = square;
  for (int i = 0; i < count; i++) {
    const struct cut *other = dual->cuts + dual->tight[i];
    const double *factors = CHOLESKY_ROW(dual, i);
    double sum = product(cut->direction, other->direction, cut->packs < other->packs ? cut->packs : other->packs);
    for (int j = 0; j < i; j++) sum -= factors[j] * last[j];
    rates[i] = last[i] = sum * factors[i];
    curvature -= last[i] * last[i];
  }
  const int is_independent = curvature > 1e-11 * square && count < dual->packs * PACK;
  const double to_bound = sign > 0 ? cut->price - cut->multiplier : cut->multiplier;
  const double to_tight = is_independent ? larger(sign * cut->excess, 0) / curvature : INFINITY;
  double length = smaller(to_bound, to_tight);
  int blocking = -1, blocked_at = LOOSE;
  for (int i = count - 1; i >= 0; i--) {
    const struct cut *other = dual->cuts + dual->tight[i];
    const double *factors = CHOLESKY_ROW(dual, i);
    rates[i] *= factors[i];
    for (int j = 0; j < i; j++) rates[j] -= factors[j] * rates[i];
    const double fall = sign * rates[i], room = larger(fall > 0 ? other->multiplier : other->price - other->multiplier, 0);
    if (room < length * fabs(fall)) length = room / fabs(fall), blocking = i, blocked_at = fall > 0 ? LOOSE : PASSED;
  }
  raise_multiplier(dual, cut, sign * length);
  for (int i = 0; i < count; i++) raise_multiplier(dual, dual->cuts + dual->tight[i], -sign * length * rates[i]);
  if (blocking >= 0) {
    cut->excess -= sign * length * curvature;
    release(dual, blocking, blocked_at);
    return 0;
  }
  cut->status = to_tight < to_bound ? TIGHT : sign > 0 ? PASSED : LOOSE;
  if (cut->status == TIGHT) last[count] = 1 / sqrt(curvature), dual->tight[dual->tight_count++] = cut - dual->cuts;
  return 1;
}

/* Goes on from the last solution, with the cuts that have been added since. Returns what is left of `budget`, in steps. */
static int solve_dual(struct dual *dual, int budget) {
  for (struct cut *cut; budget > 0 && (cut = most_wrong(dual));) {
    const double sign = cut->status == LOOSE ? 1 : -1;
    do budget--;
    while (!advance_cut(dual, cut, sign));
  }
  return budget;
}

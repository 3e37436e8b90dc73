/* One RK4 step, its sensitivities and its Gauss-Newton cost, for LANES intervals at once, in single precision.
 * Its NumPy twin is planning/rti/interpreted.py. `features`, `flow`, `quadratic_cost` and `limit_rows` are
 * generated from planning/rti/expressions.py.
 *
 * Jacobians are row-major, and their columns are those of rows.h: controls, states, then the constant. */
#pragma once

#define ROW (NW / 2 * 2 + 2) /* a Jacobian's row, then one or two zeros up to an even length */
#define FORGET_MEMORY __asm__("" ::: "memory")
#define ALIGNED __attribute__((aligned(64)))

struct block {
  /* in */
  lanes state[NX], gap[NX], control[NU], given[NR], push[NA], duration, weights[2]; /* `gap` is less the next node's state */
  float start[NX + NR];
  /* out: the rows of a stage */
  lanes dynamics[NX][COLUMNS] ALIGNED, cost[NW][COLUMNS], limits[NC][COLUMNS];
  /* scratch */
  wide moves[ROW / WIDE][NX]; /* by column: the slope of the next RK4 stage's state, less that of the first's */
  lanes jacobian[NX][ROW] ALIGNED, offset[NA], slope[NZ + 1][NA];
  struct network_memory network;
};

/* Near this point, the network and the map's push are offset + slope' features. */
static void linearise_network(const struct model *model, struct block *block, const lanes *state) {
  lanes inputs[NZ + 1];
  features(model->numbers, state, block->control, inputs);
  network_linearised(model, &block->network, inputs, block->offset, block->slope);
  UNROLL for (int a = 0; a < NA; a++) block->offset[a] += block->push[a];
  for (int i = 0; i < NZ; i++) UNROLL for (int a = 0; a < NA; a++) block->offset[a] -= block->slope[i][a] * inputs[i];
}

/* The chain rule through one RK4 stage, whose rate has a `share` in the step. The next lies `reach` seconds along it.
 * A column's sums stay in registers, and the tables fold the zeros away. */
INLINE void chain_stage(struct block *block, int is_first, lanes reach, lanes share) {
  KEEP_ROLLED for (int column = 0; column * WIDE < NW; column++) {
    if (!IS_FELT[column * WIDE] && !IS_FELT[column * WIDE + WIDE - 1]) continue;
    wide sum[NX], *moves = block->moves[column];
    FORGET_MEMORY; /* or the whole Jacobian would be loaded before the loop, and spilled */
    UNROLL for (int i = 0; i < NX; i++) sum[i] = ((wide *)block->jacobian[i])[column];
    if (!is_first) UNROLL for (int m = 0; m < NX; m++)
      UNROLL for (int i = 0; i < NX; i++) if (FEEDS[m * NX + i]) sum[i] += widened(block->jacobian[i][NU + m]) * moves[m];
    UNROLL for (int i = 0; i < NX; i++) {
      wide *entry = (wide *)block->dynamics[i] + column;
      moves[i] = widened(reach) * sum[i];
      *entry = is_first ? widened(share) * sum[i] : *entry + widened(share) * sum[i];
    }
  }
}

static __attribute__((noinline)) void chain(struct block *block, int is_first, lanes reach, lanes share) {
  if (is_first) chain_stage(block, 1, reach, share);
  else chain_stage(block, 0, reach, share);
}

static void linearise_block(const struct model *model, struct block *block, const float *damping, int network_at_every_stage) {
  static const float reaches[] = {0.5f, 0.5f, 1, 0}, shares[] = {1.f / 6, 1.f / 3, 1.f / 3, 1.f / 6};
  lanes state[NX], rate[NX], increment[NX] = {0};
  for (int i = 0; i < NX; i++) state[i] = block->state[i] - 0.5f * block->gap[i];
  if (!model->layers) memcpy(block->offset, block->push, sizeof block->offset), memset(block->slope, 0, sizeof block->slope);
  else if (!network_at_every_stage) linearise_network(model, block, state);
  KEEP_ROLLED for (int s = 0; s < 4; s++) {
    const lanes reach = reaches[s] * block->duration, share = shares[s] * block->duration, *at = s ? state : block->state;
    if (model->layers && network_at_every_stage) linearise_network(model, block, at);
    flow(model->numbers, at, block->control, model->coefficients, block->offset, *block->slope, rate, *block->jacobian);
    if (!s) {
      quadratic_cost(model->numbers, at, block->control, rate + NX - NA, block->jacobian[NX - NA], block->given, block->weights,
                     damping, *block->cost);
      limit_rows(model->numbers, at, block->control, block->given, block->start, *block->limits);
    }
    chain(block, !s, reach, share);
    UNROLL for (int i = 0; i < NX; i++)
      state[i] = block->state[i] + reach * rate[i], increment[i] += share * rate[i];
  }
  for (int i = 0; i < NX; i++) {
    /* The gap was taken in double precision, so a large coordinate costs no accuracy. */
    block->dynamics[i][NW] = block->gap[i] + increment[i];
    block->dynamics[i][NU + i] = IS_FELT[NU + i] ? block->dynamics[i][NU + i] + 1 : splat(1);
  }
}

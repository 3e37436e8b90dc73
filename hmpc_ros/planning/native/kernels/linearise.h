/* One RK4 step, its sensitivities and its Gauss-Newton cost, for LANES intervals at once, in single precision.
 * Its NumPy twin is planning/rti/interpreted.py. `features`, `flow`, `quadratic_cost` and `limit_rows` are
 * generated from planning/rti/expressions.py.
 *
 * Jacobians are row-major, and their columns are those of riccati.h: controls, states, then the constant. */
#pragma once

#define ROW (NW / 2 * 2 + 2) /* a Jacobian's row, then one or two zeros up to an even length */
#define ROW_WIDE (ROW / WIDE)
#define ALIGNED __attribute__((aligned(64)))

struct block {
  /* in */
  lanes state[NX], control[NU], midpoint[NX], given[NR], push[NA], duration, weights[2];
  float start[NX + NR];
  /* out: `increment` is the step's change of state in column NW, and its Jacobian before that */
  lanes increment[NX][COLUMNS] ALIGNED, cost[NW][COLUMNS], limits[NC][COLUMNS];
  /* scratch */
  lanes jacobian[NX][ROW] ALIGNED, stage_slope[2][NX][ROW] ALIGNED, offset[NA], slope[NZ + 1][NA];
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

/* The chain rule through one stage, whose state lies `reach` seconds along the last stage's rate. */
static void chain_stage(struct block *block, lanes reach, lanes share, lanes (*last)[ROW], lanes (*slope)[ROW]) {
  for (int i = 0; i < NX; i++) {
    wide sum[ROW_WIDE], *increment = (wide *)block->increment[i];
    UNROLL for (int j = 0; j < ROW_WIDE; j++) sum[j] = ((wide *)block->jacobian[i])[j];
    for (int entry = ROW_STARTS[i]; entry < ROW_STARTS[i + 1]; entry++) {
      const int m = STATES_IN_ROW[entry];
      const wide factor = widened(reach * block->jacobian[i][NU + m]);
      UNROLL for (int j = 0; j < ROW_WIDE; j++) sum[j] += factor * ((wide *)last[m])[j];
    }
    UNROLL for (int j = 0; j < ROW_WIDE; j++) ((wide *)slope[i])[j] = sum[j], increment[j] += widened(share) * sum[j];
  }
}

static void linearise_block(const struct model *model, struct block *block, int network_at_every_stage) {
  static const float reaches[] = {0, 0.5f, 0.5f, 1}, shares[] = {1.f / 6, 1.f / 3, 1.f / 3, 1.f / 6};
  lanes state[NX], rate[NX] = {0};
  if (!model->layers) memcpy(block->offset, block->push, sizeof block->offset), memset(block->slope, 0, sizeof block->slope);
  else if (!network_at_every_stage) linearise_network(model, block, block->midpoint);
  for (int s = 0; s < 4; s++) {
    const lanes reach = reaches[s] * block->duration, share = shares[s] * block->duration;
    for (int i = 0; i < NX; i++) state[i] = block->state[i] + reach * rate[i];
    if (model->layers && network_at_every_stage) linearise_network(model, block, state);
    flow(model->numbers, state, block->control, model->coefficients, block->offset, *block->slope, rate, *block->jacobian);
    if (s) {
      chain_stage(block, reach, share, block->stage_slope[(s - 1) % 2], block->stage_slope[s % 2]);
      for (int i = 0; i < NX; i++) block->increment[i][NW] += share * rate[i];
      continue;
    }
    quadratic_cost(model->numbers, state, block->control, rate + NX - NA, block->jacobian[NX - NA], block->given,
                   block->weights, *block->cost);
    limit_rows(model->numbers, state, block->control, block->given, block->start, *block->limits);
    for (int i = 0; i < NX; i++) {
      UNROLL for (int j = 0; j < ROW_WIDE; j++) {
        const wide entries = ((wide *)block->jacobian[i])[j];
        ((wide *)block->stage_slope[0][i])[j] = entries;
        ((wide *)block->increment[i])[j] = widened(share) * entries;
      }
      block->increment[i][NW] = share * rate[i];
    }
  }
}

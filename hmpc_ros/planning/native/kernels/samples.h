/* CEM's samples: drawing them, and what their costs say. Its NumPy twin is planning/cem/interpreted.py, and
 * planning/cem/sampling.py gives the reasons.
 *
 * `offsets` is a row of blocks, each of (horizon, NU) `lanes`, and `costs` and `shares` have one `lanes` for each block.
 * The drawn samples, their mirror images, and the broad with the carried ones each begin a new block. */
#pragma once
#include <stdint.h>

struct samples {
  const float *pool, (*fading)[2][2]; /* (horizon, shaped or broad, share kept or added) */
  const lanes (*broad_scales)[NU];    /* for each block; zeros beyond the broad samples */
  double *carried;                    /* (horizon, NU, carried_count) */
  float (*noise)[NU][NU];
  lanes *offsets, *costs, (*shares)[2], (*sums)[2];
  uint64_t *ranks; /* a cost's bits, then its sample's place */
  int horizon, pairs, broad, carried_count, elites;
};

INLINE int blocks_of(int count) { return (count + LANES - 1) / LANES; }
INLINE int near_blocks(const struct samples *samples) { return 2 * blocks_of(samples->pairs); }
INLINE int all_blocks(const struct samples *samples) { return near_blocks(samples) + blocks_of(samples->broad + samples->carried_count); }
INLINE lanes *block_at(const struct samples *samples, int block) { return samples->offsets + (long)block * samples->horizon * NU; }

/* One sample's offsets, which lie LANES apart. */
INLINE float *sample_at(const struct samples *samples, int place) { return (float *)block_at(samples, place / LANES) + place % LANES; }

/* Moves correlated noise on to interval k. `first` is the block's place in each window of the pool. */
INLINE void fade(const struct samples *samples, const double *windows, int k, int first, int is_broad, lanes *noise) {
  UNROLL for (int u = 0; u < NU; u++) {
    lanes white;
    memcpy(&white, samples->pool + (int)(windows[k * NU + u] * WINDOWS) + first, sizeof white);
    noise[u] = samples->fading[k][is_broad][0] * noise[u] + samples->fading[k][is_broad][1] * white;
  }
}

/* `windows` is (horizon, NU), in [0, 1). */
static void draw(const struct samples *samples, const double *windows, float deviation) {
  const int half = blocks_of(samples->pairs);
  for (int block = 0; block < half; block++) {
    lanes unit[NU] = {0}, *drawn = block_at(samples, block), *mirrored = block_at(samples, half + block);
    for (int k = 0; k < samples->horizon; k++) {
      fade(samples, windows, k, block * LANES, 0, unit);
      UNROLL for (int u = 0; u < NU; u++) {
        lanes sum = splat(0);
        UNROLL for (int v = 0; v <= u; v++) sum += samples->noise[k][u][v] * unit[v];
        drawn[k * NU + u] = deviation * sum, mirrored[k * NU + u] = -deviation * sum;
      }
    }
  }
  for (int block = 0; block < blocks_of(samples->broad); block++) {
    lanes unit[NU] = {0}, *broad = block_at(samples, 2 * half + block);
    for (int k = 0; k < samples->horizon; k++) {
      fade(samples, windows, k, samples->pairs + block * LANES, 1, unit);
      UNROLL for (int u = 0; u < NU; u++) broad[k * NU + u] = samples->broad_scales[block][u] * unit[u];
    }
  }
  for (int n = 0; n < samples->carried_count; n++) {
    float *sample = sample_at(samples, 2 * half * LANES + samples->broad + n);
    for (int i = 0; i < samples->horizon * NU; i++) sample[i * LANES] = samples->carried[i * samples->carried_count + n];
  }
}

/* Quickselect: the `least` smallest of `count` different ranks come first. */
static void select_least(uint64_t *ranks, int count, int least) {
  for (int low = 0, high = count; low < least && least < high;) {
    const int middle = (low + high) / 2;
    const uint64_t pivot = ranks[middle];
    int split = low;
    ranks[middle] = ranks[high - 1];
    for (int i = low; i < high - 1; i++) {
      const uint64_t rank = ranks[i];
      ranks[i] = ranks[split], ranks[split] = rank, split += rank < pivot;
    }
    ranks[high - 1] = ranks[split], ranks[split] = pivot;
    if (split < least) low = split + 1;
    else high = split;
  }
}

/* No cost is negative, so its bits order it, and put a NaN last. */
INLINE uint64_t rank_of(const lanes *costs, int place) {
  uint32_t pattern;
  memcpy(&pattern, (const float *)costs + place, sizeof pattern);
  return (uint64_t)pattern << 32 | place;
}

/* Afterwards `ranks` begins with the best sample, the other carried ones, and the other elites. */
static void rank_samples(const struct samples *samples) {
  const int half = blocks_of(samples->pairs) * LANES;
  int count = 0;
  for (int place = 0; place < samples->pairs; place++)
    samples->ranks[count++] = rank_of(samples->costs, place), samples->ranks[count++] = rank_of(samples->costs, half + place);
  for (int n = 0; n < samples->broad + samples->carried_count; n++) samples->ranks[count++] = rank_of(samples->costs, 2 * half + n);
  select_least(samples->ranks, count, samples->elites);
  select_least(samples->ranks, samples->elites, samples->carried_count);
  select_least(samples->ranks, samples->carried_count, 1);
}

INLINE double total_of(lanes x) {
  float total = 0;
  UNROLL for (int lane = 0; lane < LANES; lane++) total += x[lane];
  return total;
}

/* The squared length of the unit noise that gives these offsets, which lie `stride` apart. */
static double squared_length(const struct samples *samples, const float *offsets, int stride) {
  double square = 0, unit[NU];
  for (int k = 0; k < samples->horizon; k++) UNROLL for (int u = 0; u < NU; u++) {
    double rest = offsets[(k * NU + u) * stride];
    UNROLL for (int v = 0; v < u; v++) rest -= samples->noise[k][u][v] * unit[v];
    unit[u] = rest / samples->noise[k][u][u], square += unit[u] * unit[u];
  }
  return square;
}

/* Fills `ways`, (horizon, NU, 3), with the pairs' step, the elites' mean and the best sample. */
static void find_ways(const struct samples *samples, float (*ways)[3]) {
  const int half = blocks_of(samples->pairs), size = samples->horizon * NU;
  const float *costs = (const float *)samples->costs;
  lanes(*shares)[2] = samples->shares, (*sums)[2] = samples->sums;
  double squares = 0;
  memset(shares, 0, all_blocks(samples) * sizeof *shares), memset(sums, 0, size * sizeof *sums);
  for (int place = 0; place < samples->pairs; place++) {
    const float lead = costs[half * LANES + place] - costs[place];
    if (fabsf(lead) < MAX_LEAD) shares[place / LANES][0][place % LANES] = lead, squares += (double)lead * lead;
  }
  for (int n = 0; n < samples->elites; n++) {
    const uint32_t place = samples->ranks[n];
    const int block = place / LANES, is_mirrored = half <= block && block < 2 * half;
    shares[block - is_mirrored * half][1][place % LANES] += (is_mirrored ? -1.f : 1.f) / samples->elites;
  }
  for (int block = 0; block < all_blocks(samples); block += block == half - 1 ? half + 1 : 1) {
    const lanes *offsets = block_at(samples, block), lead = shares[block][0], share = shares[block][1];
    for (int i = 0; i < size; i++) sums[i][0] += lead * offsets[i], sums[i][1] += share * offsets[i];
  }
  const float *best = sample_at(samples, (uint32_t)samples->ranks[0]);
  for (int i = 0; i < size; i++) ways[i][0] = total_of(sums[i][0]), ways[i][1] = total_of(sums[i][1]), ways[i][2] = best[i * LANES];
  const double square = squared_length(samples, *ways, 3), scale = square > 0 ? squares / (4 * square) : 0;
  for (int i = 0; i < size; i++) ways[i][0] *= scale;
}

/* The best elites, as offsets from the plan after its `move`, whose entries lie LANES apart. */
static void carry_over(const struct samples *samples, const float *move) {
  for (int n = 0; n < samples->carried_count; n++) {
    const float *sample = sample_at(samples, (uint32_t)samples->ranks[n]);
    for (int i = 0; i < samples->horizon * NU; i++) samples->carried[i * samples->carried_count + n] = sample[i * LANES] - move[i * LANES];
  }
}

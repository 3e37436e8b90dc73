/* The network's value alone, on lanes, as quickly as it can be had. network.h gives the layout of its parameters. */
#pragma once
#include "network.h"

/* A NaN passes through. */
INLINE lanes clamped(lanes x, float low, float high) { return lanes_min(lanes_max(x, splat(low)), splat(high)); }

/* A minimax ratio of polynomials, within 2e-6. It takes half the time of lanes_tanh, whose last digit no ranking needs. */
INLINE lanes quick_tanh(lanes x) {
  x = clamped(x, -7, 7);
  const lanes s = x * x;
  return x * (0.999995687f + s * (0.123021669f + s * (2.27697466e-3f + s * 3.92994539e-6f))) /
         (1 + s * (0.456340151f + s * (2.10721132e-2f + s * 1.42349296e-4f)));
}

/* Scratch: a layer's inputs and its outputs, for two blocks of samples side by side. */
struct layers {
  lanes values[2][MAX_WIDTH > NZ ? MAX_WIDTH : NZ][2];
};

/* `count` neighbouring units of a layer, kept in registers. Two `blocks` share each weight, which halves the loads. */
INLINE void units(int blocks, int count, const float *weights, const float *biases, int inputs, lanes (*in)[2], lanes (*out)[2]) {
  lanes sum[8][2];
  UNROLL for (int row = 0; row < count; row++) UNROLL for (int b = 0; b < blocks; b++) sum[row][b] = splat(biases[row]);
  for (int i = 0; i < inputs; i++)
    UNROLL for (int row = 0; row < count; row++) UNROLL for (int b = 0; b < blocks; b++) sum[row][b] += weights[row * inputs + i] * in[i][b];
  UNROLL for (int row = 0; row < count; row++) UNROLL for (int b = 0; b < blocks; b++) out[row][b] = sum[row][b];
}

/* From the features, in `layers->values[0]`. */
INLINE void forward(int blocks, const struct model *model, struct layers *layers, lanes (*out)[2]) {
  const int most = blocks == 2 ? 6 : 8; /* units that fit in sixteen registers */
  const float *weights = model->parameters;
  lanes(*in)[2] = layers->values[0];
  for (int layer = 1; layer < model->layers; layer++) {
    const int inputs = model->sizes[layer - 1], outputs = model->sizes[layer];
    const float *biases = weights + inputs * outputs;
    lanes(*hidden)[2] = layers->values[layer % 2];
    int row = 0;
    for (; row + most <= outputs && outputs - row != most + 2; row += most)
      units(blocks, most, weights + row * inputs, biases + row, inputs, in, hidden + row);
    for (; row + 4 <= outputs; row += 4) units(blocks, 4, weights + row * inputs, biases + row, inputs, in, hidden + row);
    for (; row < outputs; row++) units(blocks, 1, weights + row * inputs, biases + row, inputs, in, hidden + row);
    for (row = 0; row < outputs; row++) UNROLL for (int b = 0; b < blocks; b++) hidden[row][b] = quick_tanh(hidden[row][b]);
    in = hidden;
    weights = biases + outputs;
  }
  const int inputs = model->sizes[model->layers - 1];
  UNROLL for (int row = 0; row < NA; row += most)
    units(blocks, NA - row < most ? NA - row : most, weights + row * inputs, weights + NA * inputs + row, inputs, in, out + row);
}

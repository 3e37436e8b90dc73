/* The network and its Jacobian, on lanes. Its NumPy twin is residuals/network.py.
 *
 * `parameters` holds, for each layer in turn, the (outputs, inputs) weights row by row and then the biases. Layer sizes
 * are run-time data, up to MAX_LAYERS and MAX_WIDTH. The network has NZ inputs and NA outputs. */
#pragma once

struct model {
  const float *numbers;      /* the generated functions' table */
  const float *coefficients; /* of the system's terms */
  const float *parameters;
  int layers; /* 0 without a network */
  int sizes[MAX_LAYERS + 1];
};

#define NA_WIDE ((NA + WIDE - 1) / WIDE)

struct network_memory {
  lanes hidden[MAX_LAYERS - 1][MAX_WIDTH];
  /* d output / d a layer's input, for two neighbouring layers */
  wide adjoint[2][MAX_WIDTH][NA_WIDE] __attribute__((aligned(64)));
};

/* As many sums as fit in the registers are kept going at once: of so many inputs, and so many outputs. */
#define INPUT_BLOCK (WIDE == 2 ? 8 : 4)
#define OUTPUT_BLOCK (REGISTERS == 32 && WIDE == 1 ? 6 : 3)

INLINE void affine_rows(int count, const float *weights, const float *biases, int inputs, const lanes *in, lanes *out) {
  lanes sum[8];
  UNROLL for (int row = 0; row < count; row++) sum[row] = splat(biases[row]);
  for (int i = 0; i < inputs; i++) UNROLL for (int row = 0; row < count; row++) sum[row] += weights[row * inputs + i] * in[i];
  UNROLL for (int row = 0; row < count; row++) out[row] = sum[row];
}

/* Returns where the last layer's weights start. */
static const float *network_value(const struct model *model, struct network_memory *memory, const lanes *in, lanes *out) {
  const float *weights = model->parameters;
  for (int layer = 0; layer < model->layers - 1; layer++) {
    const int inputs = model->sizes[layer], outputs = model->sizes[layer + 1];
    const float *biases = weights + inputs * outputs;
    lanes *hidden = memory->hidden[layer];
    int row = 0;
    for (; row + 8 <= outputs; row += 8) affine_rows(8, weights + row * inputs, biases + row, inputs, in, hidden + row);
    for (; row < outputs; row++) affine_rows(1, weights + row * inputs, biases + row, inputs, in, hidden + row);
    for (row = 0; row < outputs; row++) hidden[row] = lanes_tanh(hidden[row]);
    in = hidden;
    weights = biases + outputs;
  }
  const int inputs = model->sizes[model->layers - 1];
  UNROLL for (int row = 0; row < NA; row += 8)
    affine_rows(NA - row < 8 ? NA - row : 8, weights + row * inputs, weights + NA * inputs + row, inputs, in, out + row);
  return weights;
}

INLINE void adjoint_tile(int count, int first, int width, const float *weights, int inputs, int outputs,
                         wide (*from)[NA_WIDE], const lanes *activations, wide (*to)[NA_WIDE]) {
  wide sum[INPUT_BLOCK][OUTPUT_BLOCK];
  UNROLL for (int i = 0; i < count; i++) UNROLL for (int a = 0; a < width; a++) sum[i][a] = (wide){0};
  for (int row = 0; row < outputs; row++)
    UNROLL for (int i = 0; i < count; i++)
      UNROLL for (int a = 0; a < width; a++) sum[i][a] += weights[row * inputs + i] * from[row][first + a];
  if (activations) UNROLL for (int i = 0; i < count; i++) {
    const wide tanh_slope = widened(1 - activations[i] * activations[i]);
    UNROLL for (int a = 0; a < width; a++) sum[i][a] *= tanh_slope;
  }
  UNROLL for (int i = 0; i < count; i++) UNROLL for (int a = 0; a < width; a++) to[i][first + a] = sum[i][a];
}

INLINE void adjoint_columns(int count, const float *weights, int inputs, int outputs, wide (*from)[NA_WIDE],
                            const lanes *activations, wide (*to)[NA_WIDE]) {
  const int whole = NA_WIDE / OUTPUT_BLOCK * OUTPUT_BLOCK;
  for (int a = 0; a < whole; a += OUTPUT_BLOCK) adjoint_tile(count, a, OUTPUT_BLOCK, weights, inputs, outputs, from, activations, to);
  if (whole < NA_WIDE) adjoint_tile(count, whole, NA_WIDE - whole, weights, inputs, outputs, from, activations, to);
}

/* `slope[i][a]` is d output a / d input i, by one reverse sweep for all outputs together. */
static __attribute__((unused)) void network_linearised(const struct model *model, struct network_memory *memory,
                                                       const lanes *in, lanes *out, lanes (*slope)[NA]) {
  const float *weights = network_value(model, memory, in, out);
  int layer = model->layers - 1;
  wide(*from)[NA_WIDE] = memory->adjoint[layer % 2];
  for (int i = 0; i < model->sizes[layer]; i++) {
    const lanes activation = memory->hidden[layer - 1][i], tanh_slope = 1 - activation * activation;
    UNROLL for (int a = 0; a < NA; a++) ((lanes *)from[i])[a] = weights[a * model->sizes[layer] + i] * tanh_slope;
  }
  while (layer--) {
    const int inputs = model->sizes[layer], outputs = model->sizes[layer + 1];
    const lanes *activations = layer ? memory->hidden[layer - 1] : NULL;
    wide(*to)[NA_WIDE] = memory->adjoint[layer % 2];
    weights -= (inputs + 1) * outputs;
    int i = 0;
    for (; i + INPUT_BLOCK <= inputs; i += INPUT_BLOCK)
      adjoint_columns(INPUT_BLOCK, weights + i, inputs, outputs, from, layer ? activations + i : NULL, to + i);
    for (; i < inputs; i++) adjoint_columns(1, weights + i, inputs, outputs, from, layer ? activations + i : NULL, to + i);
    from = to;
  }
  for (int i = 0; i < NZ; i++) UNROLL for (int a = 0; a < NA; a++) slope[i][a] = ((lanes *)from[i])[a];
}

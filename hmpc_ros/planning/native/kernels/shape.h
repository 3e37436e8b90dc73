/* The Riccati sweep that shapes CEM's noise. Its NumPy twin is `Rollouts.factor` in planning/cem/rollouts.py.
 *
 * Matrices are row-major doubles over w = (control, state): `dynamics` is (horizon + 1, NX, NW) and `curvatures`
 * (horizon + 1, NW, NW). It writes `gains`, (horizon, NU, NX), and `covariances`, (horizon, NU, NU). */
#pragma once

#define NW (NU + NX)

/* Gauss-Jordan on the controls, which leaves [inverse, -gains] in their rows and the cost-to-go in the states' block. */
static void sweep_controls(double total[NW][NW]) {
  for (int u = 0; u < NU; u++) {
    const double inverse = 1 / total[u][u];
    double pivot_row[NW];
    total[u][u] = 1;
    for (int j = 0; j < NW; j++) pivot_row[j] = total[u][j] *= inverse;
    for (int i = 0; i < NW; i++) {
      if (i == u) continue;
      const double factor = total[i][u];
      total[i][u] = 0;
      UNROLL for (int j = 0; j < NW; j++) total[i][j] -= factor * pivot_row[j];
    }
  }
}

void rollout_factor(int horizon, const double (*restrict dynamics)[NX][NW], const double (*restrict curvatures)[NW][NW],
                    double (*restrict gains)[NU][NX], double (*restrict covariances)[NU][NU]) {
  double total[NW][NW];
  memcpy(total, curvatures[horizon], sizeof total);
  for (int k = horizon - 1; k >= 0; k--) {
    double weighted[NX][NW] = {{0}};
    for (int i = 0; i < NX; i++) for (int m = 0; m < NX; m++) {
      const double to_go = (total[NU + i][NU + m] + total[NU + m][NU + i]) / 2;
      UNROLL for (int j = 0; j < NW; j++) weighted[i][j] += to_go * dynamics[k][m][j];
    }
    memcpy(total, curvatures[k], sizeof total);
    for (int i = 0; i < NW; i++) for (int m = 0; m < NX; m++)
      UNROLL for (int j = 0; j < NW; j++) total[i][j] += dynamics[k][m][i] * weighted[m][j];
    sweep_controls(total);
    for (int u = 0; u < NU; u++) {
      memcpy(covariances[k][u], total[u], sizeof covariances[k][u]);
      for (int i = 0; i < NX; i++) gains[k][u][i] = -total[u][NU + i];
    }
  }
}

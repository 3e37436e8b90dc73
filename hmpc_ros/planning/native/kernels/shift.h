/* Moves a plan on in time. Its NumPy twin is `shift_rows` in planning/interface.py. */
#pragma once

INLINE void shift(double *values, int size, int count, const double *times, double elapsed) {
  for (int k = 0, before = 0; k < count - 1; k++) {
    const double time = times[k] + elapsed;
    while (before < count - 2 && times[before + 1] <= time) before++;
    const double share = (time - times[before]) / (times[before + 1] - times[before]), along = share < 1 ? share : 1;
    const double *from = values + before * size;
    double moved[size]; /* a copy between, since a row may be its own source */
    for (int i = 0; i < size; i++) moved[i] = from[i] + along * (from[size + i] - from[i]);
    for (int i = 0; i < size; i++) values[k * size + i] = moved[i];
  }
}

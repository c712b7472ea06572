// y = a x + y, with strides as in BLAS.
#include "common.h"

KERNEL saxpy(int n, float a, global const float *x, int x_step, global float *y, int y_step) {
  int i = global_id();
  if (i < n)
    y[i * y_step] += a * x[i * x_step];
}

// A sparse matrix in CSR form times a vector.
#include "common.h"

KERNEL spmv(int rows, global const int *starts, global const int *columns, global const float *values,
            global const float *x, global float *y) {
  int row = global_id();
  if (row >= rows)
    return;
  float sum = 0;
  for (int at = starts[row]; at < starts[row + 1]; at++)
    sum += values[at] * x[columns[at]];
  y[row] = sum;
}

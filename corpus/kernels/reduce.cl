// Sums the values of each group in LDS.
#include "common.h"

KERNEL reduce(global const float *in, global float *out, int n) {
  local float part[GROUP];
  int i = local_id();
  part[i] = global_id() < n ? in[global_id()] : 0;
  for (int step = GROUP / 2; step > 0; step /= 2) {
    sync();
    if (i < step)
      part[i] += part[i + step];
  }
  if (i == 0)
    out[group_id()] = part[0];
}

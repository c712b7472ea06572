// An inclusive prefix sum within each group.
#include "common.h"

KERNEL scan(global uint *data, global uint *totals) {
  local uint sums[GROUP];
  int i = local_id();
  uint sum = data[global_id()];
  for (int step = 1; step < GROUP; step *= 2) {
    sums[i] = sum;
    sync();
    if (i >= step)
      sum += sums[i - step];
    sync();
  }
  data[global_id()] = sum;
  if (i == GROUP - 1)
    totals[group_id()] = sum;
}

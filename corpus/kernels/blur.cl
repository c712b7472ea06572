// A horizontal filter of nine symmetric taps, through LDS.
#include "common.h"

KERNEL blur(global const float *in, global float *out, constant float *taps, int n) {
  local float line[GROUP + 8];
  int i = local_id();
  for (int at = i; at < GROUP + 8; at += GROUP) {
    int from = group_id() * GROUP + at - 4;
    line[at] = from >= 0 && from < n ? in[from] : 0;
  }
  sync();
  float sum = taps[0] * line[i + 4];
  for (int tap = 1; tap <= 4; tap++)
    sum += taps[2 * tap] * (line[i + 4 - tap] + line[i + 4 + tap]);
  out[global_id()] = sum;
}

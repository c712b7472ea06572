// Counts luminance in LDS, then adds the counts to the global ones.
#include "common.h"

KERNEL histogram(global const uchar4 *pixels, int n, int step, global uint *counts) {
  local uint own[GROUP];
  own[local_id()] = 0;
  sync();
  for (int i = global_id(); i < n; i += step) {
    uchar4 pixel = pixels[i];
    if (pixel.w)
      __atomic_fetch_add(&own[(77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8], 1, __ATOMIC_RELAXED);
  }
  sync();
  if (own[local_id()])
    __atomic_fetch_add(&counts[local_id()], own[local_id()], __ATOMIC_RELAXED);
}

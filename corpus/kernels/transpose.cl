// Transposes 32 x 32 tiles through padded LDS.
#include "common.h"

KERNEL transpose(global const float *restrict in, global float *restrict out, int width, int height) {
  local float tile[32][33];
  int x = local_id() % 32, y = local_id() / 32;
  int left = group_id() % (width / 32) * 32, top = group_id() / (width / 32) * 32;
  for (int row = 0; row < 32; row += 8)
    tile[y + row][x] = in[(top + y + row) * width + left + x];
  sync();
  for (int row = 0; row < 32; row += 8)
    out[(left + y + row) * height + top + x] = tile[x][y + row];
}

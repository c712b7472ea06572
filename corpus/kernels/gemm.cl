// A tiled matrix product with 8 x 8 results for each thread, held to 96 VGPRs.
#include "common.h"

__attribute__((amdgpu_num_vgpr(96)))
KERNEL gemm(global const float *a, global const float *b, global float *c, int n, float alpha) {
  local float left[8][128], right[8][128];
  int x = local_id() % 16, y = local_id() / 16;
  int row = group_id() / (n / 128) * 128, column = group_id() % (n / 128) * 128;
  float sums[8][8] = {0};
  for (int k = 0; k < n; k += 8) {
    for (int i = local_id(); i < 8 * 128; i += GROUP) {
      left[i / 128][i % 128] = a[(k + i / 128) * n + row + i % 128];
      right[i / 128][i % 128] = b[(k + i / 128) * n + column + i % 128];
    }
    sync();
#pragma unroll
    for (int step = 0; step < 8; step++)
#pragma unroll
      for (int i = 0; i < 64; i++)
        sums[i / 8][i % 8] += left[step][y + i / 8 * 16] * right[step][x + i % 8 * 16];
    sync();
  }
#pragma unroll
  for (int i = 0; i < 64; i++)
    c[(row + y + i / 8 * 16) * n + column + x + i % 8 * 16] = alpha * sums[i / 8][i % 8];
}

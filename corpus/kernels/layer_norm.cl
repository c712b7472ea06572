// Normalizes each row of 48 features in registers, held to 48 VGPRs so that it spills.
#include "common.h"

__attribute__((amdgpu_num_vgpr(48)))
KERNEL layer_norm(global float *restrict data, constant float *scale, constant float *bias, int rows) {
  float x[48], mean = 0, spread = 1e-5f;
#pragma unroll
  for (int i = 0; i < 48; i++)
    mean += (x[i] = data[i * rows + global_id()]) / 48;
#pragma unroll
  for (int i = 0; i < 48; i++)
    spread += (x[i] - mean) * (x[i] - mean) / 48;
#pragma unroll
  for (int i = 0; i < 48; i++)
    data[i * rows + global_id()] = (x[i] - mean) * __builtin_amdgcn_rsqf(spread) * scale[i] + bias[i];
}

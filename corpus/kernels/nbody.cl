// The gravity on each body from all others.
#include "common.h"

KERNEL nbody(global const float4 *bodies, global float4 *speeds, int n, float softening, float dt) {
  local float4 tile[GROUP];
  float3 own = bodies[global_id()].xyz, pull = 0;
  for (int first = 0; first < n; first += GROUP) {
    tile[local_id()] = bodies[first + local_id()];
    sync();
#pragma unroll 4
    for (int i = 0; i < GROUP; i++) {
      float3 d = tile[i].xyz - own;
      float inverse = __builtin_amdgcn_rsqf(d.x * d.x + d.y * d.y + d.z * d.z + softening);
      pull += d * (tile[i].w * inverse * inverse * inverse);
    }
    sync();
  }
  speeds[global_id()].xyz += pull * dt;
}

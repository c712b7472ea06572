// Moves particles through a force field that is a real call.
#include "common.h"

__attribute__((noinline)) float3 force(float3 at, constant float4 *wells, int count) {
  float3 sum = 0;
  for (int i = 0; i < count; i++) {
    float3 d = wells[i].xyz - at;
    float square = d.x * d.x + d.y * d.y + d.z * d.z;
    if (square > 0.01f)
      sum += d * (wells[i].w * __builtin_amdgcn_rcpf(square));
  }
  return sum;
}

KERNEL particles(global float3 *places, global float3 *speeds, constant float4 *wells, int count, float dt) {
  float3 at = places[global_id()], speed = speeds[global_id()];
  float3 middle = at + speed * (dt / 2) + force(at, wells, count) * (dt * dt / 8);
  speeds[global_id()] = speed += force(middle, wells, count) * dt;
  places[global_id()] = middle + speed * (dt / 2);
}

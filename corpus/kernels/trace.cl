// Finds the nearest sphere along each ray, in a tree with skip links.
#include "common.h"

typedef struct {
  float x, y, z, radius;
  int skip, material;
} Node;

KERNEL trace(global const Node *nodes, int count, global const float4 *rays, global int *hits) {
  float3 ray = rays[global_id()].xyz;
  float nearest = rays[global_id()].w;
  int hit = -1;
  for (int at = 0; at < count;) {
    Node node = nodes[at];
    float along = node.x * ray.x + node.y * ray.y + node.z * ray.z;
    float depth = node.radius * node.radius + along * along - node.x * node.x - node.y * node.y - node.z * node.z;
    if (depth < 0) {
      at = node.skip;
      continue;
    }
    if (node.material >= 0 && along - __builtin_amdgcn_sqrtf(depth) < nearest)
      nearest = along - __builtin_amdgcn_sqrtf(depth), hit = node.material;
    at++;
  }
  hits[global_id()] = hit;
}

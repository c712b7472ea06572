// Colour grading, with parameters scattered over a large block of constants.
#include "common.h"

typedef struct {
  float exposure, unused[2], contrast, matrix[3][4], pivot;
  int tone_map, clamp;
  float white, reserved[3], gain[3];
} Grade;

KERNEL grade(global float4 *pixels, constant Grade *with, int n) {
  if (global_id() >= n)
    return;
  float4 in = pixels[global_id()] * with->exposure;
  float out[3];
  for (int i = 0; i < 3; i++) {
    float x = with->matrix[i][0] * in.x + with->matrix[i][1] * in.y + with->matrix[i][2] * in.z;
    if (with->tone_map)
      x = x * (1 + x / with->white) / (1 + x);
    x = ((x - with->pivot) * with->contrast + with->pivot) * with->gain[i];
    out[i] = with->clamp && x > 1 ? 1 : x;
  }
  pixels[global_id()].xyz = (float3)(out[0], out[1], out[2]);
}

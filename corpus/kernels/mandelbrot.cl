// Escape times, coloured from a palette.
#include "common.h"

KERNEL mandelbrot(global uint *image, constant uint *palette, int width, float2 corner, float scale, int limit) {
  int i = global_id(), steps = 0;
  float2 c = corner + scale * (float2)(i % width, i / width), z = 0;
  while (steps < limit && z.x * z.x + z.y * z.y < 4) {
    z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    steps++;
  }
  image[i] = steps == limit ? 0 : palette[steps % 64];
}

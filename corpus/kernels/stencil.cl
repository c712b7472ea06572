// One Jacobi step of the heat equation, with two kinds of border.
#include "common.h"

KERNEL stencil(global const float *restrict in, global float *restrict out, int width, int height,
               float rate, int insulated, float outside) {
  int i = global_id(), x = i % width, y = i / width;
  if (y >= height)
    return;
  float centre = in[i], border = insulated ? centre : outside;
  float around = (x > 0 ? in[i - 1] : border) + (x < width - 1 ? in[i + 1] : border) +
                 (y > 0 ? in[i - width] : border) + (y < height - 1 ? in[i + width] : border);
  out[i] = centre + rate * (around - 4 * centre);
}

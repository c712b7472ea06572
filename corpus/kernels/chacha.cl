// The ChaCha20 block function, applied to a buffer.
#include "common.h"

#define MIX(a, b, d, by) x[a] += x[b], x[d] = rotl(x[d] ^ x[a], by)
#define QUARTER(a, b, c, d) MIX(a, b, d, 16), MIX(c, d, b, 12), MIX(a, b, d, 8), MIX(c, d, b, 7)

KERNEL chacha(global uint *data, constant uint *state) {
  uint x[16];
  for (int i = 0; i < 16; i++)
    x[i] = state[i] + (i == 12) * global_id();
  for (int round = 0; round < 10; round++) {
    QUARTER(0, 4, 8, 12), QUARTER(1, 5, 9, 13), QUARTER(2, 6, 10, 14), QUARTER(3, 7, 11, 15);
    QUARTER(0, 5, 10, 15), QUARTER(1, 6, 11, 12), QUARTER(2, 7, 8, 13), QUARTER(3, 4, 9, 14);
  }
  for (int i = 0; i < 16; i++)
    data[16 * global_id() + i] ^= x[i] + state[i] + (i == 12) * global_id();
}

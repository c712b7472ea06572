// Sorts the keys of each group.
#include "common.h"

KERNEL bitonic(global uint *keys) {
  local uint own[GROUP];
  int i = local_id();
  own[i] = keys[global_id()];
  for (int size = 2; size <= GROUP; size *= 2)
    for (int step = size / 2; step > 0; step /= 2) {
      sync();
      uint a = own[i], b = own[i ^ step];
      if ((i & step) == 0 && (a > b) == ((i & size) == 0))
        own[i] = b, own[i ^ step] = a;
    }
  sync();
  keys[global_id()] = own[i];
}

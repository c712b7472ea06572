// The few built-ins that the kernels need, so that they compile without a device library.
#define GROUP 256
#define KERNEL __attribute__((reqd_work_group_size(GROUP, 1, 1))) kernel void
#define INLINE static inline __attribute__((always_inline))

INLINE int local_id(void) { return __builtin_amdgcn_workitem_id_x(); }
INLINE int group_id(void) { return __builtin_amdgcn_workgroup_id_x(); }
INLINE int global_id(void) { return group_id() * GROUP + local_id(); }
INLINE uint rotl(uint x, uint by) { return x << by | x >> (32 - by); }

INLINE void sync(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

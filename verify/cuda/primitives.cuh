// The instructions under test, in PTX, so that no optimiser drops, splits or moves them.
// A build for the host defines LAYVERIFY_PRIMITIVES and brings its own.
#ifndef LAYVERIFY_PRIMITIVES
#ifndef __maxnreg__  // before CUDA 12.4; the driver is asked how many registers there really are
#define __maxnreg__(count)
#endif

namespace lay {

struct Words { unsigned w[4]; };

__device__ __forceinline__ unsigned char* shared_memory() {
  extern __shared__ __align__(16) unsigned char dynamic_shared[];
  return dynamic_shared;
}

__device__ __forceinline__ unsigned in_shared(const void* p) { return (unsigned)__cvta_generic_to_shared(p); }

#define LAYVERIFY_LOAD(space, address)                                                                            \
  if (Width == 1) asm volatile("ld.volatile." space ".u8 %0, [%1];" : "=r"(v.w[0]) : address : "memory");         \
  if (Width == 2) asm volatile("ld.volatile." space ".u16 %0, [%1];" : "=r"(v.w[0]) : address : "memory");        \
  if (Width == 4) asm volatile("ld.volatile." space ".u32 %0, [%1];" : "=r"(v.w[0]) : address : "memory");        \
  if (Width == 8)                                                                                                 \
    asm volatile("ld.volatile." space ".v2.u32 {%0, %1}, [%2];" : "=r"(v.w[0]), "=r"(v.w[1]) : address : "memory"); \
  if (Width == 16)                                                                                                \
    asm volatile("ld.volatile." space ".v4.u32 {%0, %1, %2, %3}, [%4];"                                           \
                 : "=r"(v.w[0]), "=r"(v.w[1]), "=r"(v.w[2]), "=r"(v.w[3]) : address : "memory");

#define LAYVERIFY_STORE(space, address)                                                                           \
  if (Width == 1) asm volatile("st.volatile." space ".u8 [%0], %1;" :: address, "r"(v.w[0]) : "memory");          \
  if (Width == 2) asm volatile("st.volatile." space ".u16 [%0], %1;" :: address, "r"(v.w[0]) : "memory");         \
  if (Width == 4) asm volatile("st.volatile." space ".u32 [%0], %1;" :: address, "r"(v.w[0]) : "memory");         \
  if (Width == 8)                                                                                                 \
    asm volatile("st.volatile." space ".v2.u32 [%0], {%1, %2};" :: address, "r"(v.w[0]), "r"(v.w[1]) : "memory"); \
  if (Width == 16)                                                                                                \
    asm volatile("st.volatile." space ".v4.u32 [%0], {%1, %2, %3, %4};"                                           \
                 :: address, "r"(v.w[0]), "r"(v.w[1]), "r"(v.w[2]), "r"(v.w[3]) : "memory");

template <int Width, bool Shared> __device__ __forceinline__ Words load(const unsigned char* p) {
  Words v = {};
  if (Shared) { LAYVERIFY_LOAD("shared", "r"(in_shared(p))) }
  else { LAYVERIFY_LOAD("global", "l"(__cvta_generic_to_global(p))) }
  return v;
}

template <int Width, bool Shared> __device__ __forceinline__ void store(unsigned char* p, Words v) {
  if (Shared) { LAYVERIFY_STORE("shared", "r"(in_shared(p))) }
  else { LAYVERIFY_STORE("global", "l"(__cvta_generic_to_global(p))) }
}

__device__ __forceinline__ void add_in_shared(unsigned char* p, unsigned value) {
  asm volatile("red.shared.add.u32 [%0], %1;" :: "r"(in_shared(p)), "r"(value) : "memory");
}

// From global to shared memory. Before sm_80 it lands at once, which is one of the orders allowed.
template <int Width> __device__ __forceinline__ void copy_async(unsigned char* to, const unsigned char* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
               :: "r"(in_shared(to)), "l"(__cvta_generic_to_global(from)), "n"(Width) : "memory");
#else
  store<Width, true>(to, load<Width, false>(from));
#endif
}

__device__ __forceinline__ void commit() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int Newest> __device__ __forceinline__ void wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" :: "n"(Newest) : "memory");
#endif
}

}  // namespace lay
#endif

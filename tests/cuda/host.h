// Runs the generated CUDA on the host, with a thread for each CUDA thread. It comes before that source,
// and takes the place of CUDA's built-ins and of primitives.cuh.
#define LAYVERIFY_PRIMITIVES
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __maxnreg__(count)

namespace host {

// A barrier that gives up, so that a kernel which would hang fails its test instead.
struct Barrier {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t opened = PTHREAD_COND_INITIALIZER;
  unsigned waiting = 0, generation = 0;
  bool meet(unsigned count) {
    pthread_mutex_lock(&lock);
    const unsigned mine = generation;
    if (++waiting == count) waiting = 0, ++generation, pthread_cond_broadcast(&opened);
    const timespec limit = {time(nullptr) + 60, 0};
    while (generation == mine && !pthread_cond_timedwait(&opened, &lock, &limit)) {}
    const bool met = generation != mine;
    pthread_mutex_unlock(&lock);
    return met;
  }
};

struct Block { Barrier all, warps[32]; unsigned char* shared; };
struct Copy { unsigned char* to; const unsigned char* from; int width; long group; };
struct Index { unsigned x; };
typedef void Kernel(const long long*, unsigned long long*, unsigned char*);

struct Thread {
  Index thread, block, threads, blocks;
  Block* home;
  Kernel* kernel;
  const long long* in;
  unsigned long long* out;
  unsigned char* memory;
  Copy* copies;
  long issued, landed, groups;
  pthread_t handle;
};

static thread_local Thread* self;
static long long* trace;  // for each access: block, thread, what, width, shared, address
static long traced, trace_room;
enum { LOAD, STORE, COPY, ATOMIC, BARRIER, WARP_BARRIER, COMMIT, WAIT };

static void record(int what, int width = 0, const void* p = nullptr) {
  const long at = trace ? __atomic_fetch_add(&traced, 1, __ATOMIC_RELAXED) : 0;
  if (at >= trace_room) return;
  const unsigned char *byte = (const unsigned char*)p, *shared = self->home->shared;
  const bool in_shared = byte >= shared && byte < shared + (1 << 18);
  const long long entry[] = {self->block.x, self->thread.x, what, width, in_shared,
                             p ? byte - (in_shared ? shared : self->memory) : 0};
  memcpy(trace + 6 * at, entry, sizeof entry);
}

static void* start(void* thread) {
  self = (Thread*)thread;
  self->kernel(self->in, self->out, self->memory);
  free(self->copies);
  return nullptr;
}

}  // namespace host

#define threadIdx (host::self->thread)
#define blockIdx (host::self->block)
#define blockDim (host::self->threads)
#define gridDim (host::self->blocks)

inline void __syncthreads() {
  host::record(host::BARRIER);
  if (!host::self->home->all.meet(blockDim.x)) pthread_exit(nullptr);
}
inline void __syncwarp(unsigned mask) {
  host::record(host::WARP_BARRIER);
  if (!host::self->home->warps[threadIdx.x / 32].meet(__builtin_popcount(mask))) pthread_exit(nullptr);
}
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __nanosleep(unsigned) { const timespec nap = {0, 300000}; nanosleep(&nap, nullptr); }
inline long long clock64() {  // 25 ns a cycle, since host threads are slow to start
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 40000000LL + now.tv_nsec / 25;
}
inline void atomicAdd(unsigned long long* p, unsigned long long v) { __atomic_fetch_add(p, v, __ATOMIC_RELAXED); }
inline void atomicOr(unsigned* p, unsigned v) { host::record(host::ATOMIC, 4, p); __atomic_fetch_or(p, v, __ATOMIC_RELAXED); }
inline void atomicXor(unsigned* p, unsigned v) { host::record(host::ATOMIC, 4, p); __atomic_fetch_xor(p, v, __ATOMIC_RELAXED); }

namespace lay {

struct Words { unsigned w[4]; };

inline unsigned char* shared_memory() { return host::self->home->shared; }
inline void move(volatile void* to, const volatile void* from, int width) {
  for (int i = 0; i < width; ++i) ((volatile char*)to)[i] = ((const volatile char*)from)[i];
}

template <int Width, bool Shared> Words load(const unsigned char* p) {
  Words v = {};
  host::record(host::LOAD, Width, p);
  move(&v, p, Width);
  return v;
}

template <int Width, bool Shared> void store(unsigned char* p, Words v) {
  host::record(host::STORE, Width, p);
  move(p, &v, Width);
}

inline void add_in_shared(unsigned char* p, unsigned v) { __atomic_fetch_add((unsigned*)p, v, __ATOMIC_RELAXED); }

// A copy lands as late as it may, or in every other run at once.
template <int Width> void copy_async(unsigned char* to, const unsigned char* from) {
  host::Thread& t = *host::self;
  host::record(host::COPY, Width, to);
  if (t.in[HOST_SEED] % 2) return move(to, from, Width);
  t.copies = (host::Copy*)realloc(t.copies, (t.issued + 1) * sizeof(host::Copy));
  t.copies[t.issued++] = {to, from, Width, t.groups};
}

inline void commit() { host::record(host::COMMIT); ++host::self->groups; }

template <int Newest> void wait() {
  host::Thread& t = *host::self;
  host::record(host::WAIT, Newest);
  for (; t.landed < t.issued && t.copies[t.landed].group < t.groups - Newest; ++t.landed)
    move(t.copies[t.landed].to, t.copies[t.landed].from, t.copies[t.landed].width);
}

}  // namespace lay

// Gives the entries of the trace, or -1 if a byte past the launch's shared memory was written.
extern "C" long launch(host::Kernel* kernel, unsigned blocks, unsigned threads, long shared_bytes, const long long* in,
                       unsigned long long* out, long memory_bytes, long long* trace, long trace_room) {
  host::trace = trace, host::trace_room = trace_room, host::traced = 0;
  unsigned char* memory = (unsigned char*)calloc(memory_bytes + 1, 1);
  host::Block* homes = new host::Block[blocks];
  host::Thread* all = new host::Thread[blocks * threads];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 17);
  for (unsigned b = 0; b < blocks; ++b) {
    homes[b].shared = (unsigned char*)memset(malloc(1 << 18), 0xa5, 1 << 18);
    for (unsigned t = 0; t < threads; ++t) {
      host::Thread& one = all[b * threads + t] = {{t}, {b}, {threads}, {blocks}, homes + b, kernel, in, out, memory};
      if (pthread_create(&one.handle, &small, host::start, &one)) abort();
    }
  }
  for (unsigned i = 0; i < blocks * threads; ++i) pthread_join(all[i].handle, nullptr);
  for (unsigned b = 0; b < blocks; ++b) {
    for (long i = shared_bytes; i < 1 << 18; ++i)
      if (homes[b].shared[i] != 0xa5) host::traced = -1;
    free(homes[b].shared);
  }
  delete[] all;
  delete[] homes;
  free(memory);
  return host::traced;
}

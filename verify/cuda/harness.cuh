// What the generated kernels share. Each takes its inputs, zeroed outputs and zeroed scratch memory.
#define KERNEL(name, ...) \
  extern "C" __global__ void __VA_ARGS__ name(const lay::i64* in, lay::u64* out, unsigned char* memory)

namespace lay {

typedef long long i64;
typedef unsigned long long u64;

// Layouts. in: the count of coordinates, the slots to scatter through (0 for none), the parameters,
// and the coordinates. out: each offset, and then for each whether its tag failed to come back.
template <class Cell, int Rank, int Parameters, class Offset>
__device__ void survey(const i64* in, u64* out, Offset offset) {
  const i64 count = in[0];
  const u64 slots = in[1];
  for (i64 i = threadIdx.x; i < count; i += blockDim.x) out[i] = offset(in + 2 + Parameters + i * Rank, in + 2);
  volatile Cell* tile = (volatile Cell*)shared_memory();
  for (int shift = 0; shift < 24; shift += 8 * sizeof(Cell)) {  // a narrow cell takes its tag in parts
    for (i64 i = threadIdx.x; i < count; i += blockDim.x)
      if (out[i] < slots) tile[out[i]] = (Cell)(i >> shift);
    __syncthreads();
    for (i64 i = count - 1 - threadIdx.x; i >= 0; i -= blockDim.x)  // other threads than those that wrote
      if (out[i] < slots && tile[out[i]] != (Cell)(i >> shift)) out[count + i] = 1;
    __syncthreads();
  }
}

// Banks. in: the byte address of each lane, or -1 for an idle one. Every warp repeats that access.
// out: the cycles of each sample, and then a word for each thread that keeps its loads alive.
enum Kind { READ, WRITE, ATOMIC };

template <Kind kind, int Width> __device__ void repeat(const i64* in, u64* out) {
  const i64 address = in[threadIdx.x % 32];
  unsigned char* p = shared_memory() + (address < 0 ? 0 : address);
  const Words value = {{threadIdx.x + 2, threadIdx.x + 3, threadIdx.x + 4, threadIdx.x + 5}};
  unsigned sink = 0;
#pragma unroll 1
  for (int sample = 0; sample < SAMPLES; ++sample) {
    __syncthreads();
    const i64 start = clock64();
    __syncthreads();  // no warp starts before the clock is read
    if (address >= 0) {
#pragma unroll 1
      for (int round = 0; round < ROUNDS; ++round) {
#pragma unroll
        for (int i = 0; i < UNROLLED; ++i) {
          if (kind == WRITE) store<Width, true>(p, value);
          if (kind == ATOMIC) add_in_shared(p, value.w[0]);
          if (kind == READ) {
            const Words v = load<Width, true>(p);
            sink ^= v.w[0] ^ v.w[1] ^ v.w[2] ^ v.w[3];
          }
        }
      }
    }
    __syncthreads();
    if (threadIdx.x == 0) out[sample] = clock64() - start;
  }
  out[SAMPLES + threadIdx.x] = sink;
}

// Occupancy. It is never launched: it holds more values than it may have registers, so it uses them all.
template <int Values> __device__ __forceinline__ void crowd(unsigned char* memory) {
  unsigned held[Values];
#pragma unroll
  for (int i = 0; i < Values; ++i) held[i] = load<4, false>(memory + 4 * i).w[0];
#pragma unroll
  for (int i = 0; i < Values; ++i) store<4, false>(memory + 4 * i, Words{{held[Values - 1 - i]}});
}

// Races. In a kernel with no race, what each access finds in memory is the same in every run. So each
// write leaves a tag, each plain access adds what it found to a checksum, and runs are compared.
// out: a row of flags, and then a row of checksums for each access and barrier, with a column a thread.
__device__ inline u64 mix(u64 a, u64 b) {
  u64 x = (a ^ (a >> 31)) * 0x9e3779b97f4a7c15ULL + b + 1;
  x = (x ^ (x >> 29)) * 0xbf58476d1ce4e5b9ULL;
  return x ^ (x >> 32);
}

static __device__ __noinline__ void idle(i64 cycles, const volatile unsigned* until) {
  for (const i64 start = clock64(); clock64() - start < cycles && !(until && *until);) __nanosleep(100);
}

struct Thread {
  const i64* in;
  u64* out;
  unsigned char* memory;
  u64 column, columns, dice, steps = 0;
  bool slow;

  __device__ Thread(const i64* in, u64* out, unsigned char* memory, i64 shared_bytes)
      : in(in), out(out), memory(memory), column(blockIdx.x * blockDim.x + threadIdx.x),
        columns(gridDim.x * blockDim.x) {
    const u64 seed = in[SEED];
    dice = mix(mix(seed, blockIdx.x), threadIdx.x / (seed % 4 ? 32 : 8));  // whole warps, or parts of them
    slow = seed && dice >> 20 & 1;
    for (i64 i = threadIdx.x; i < shared_bytes / 4; i += blockDim.x) ((unsigned*)shared_memory())[i] = 0;
    __syncthreads();
  }

  __device__ void flag(u64 bits) { out[column] |= bits; }
  __device__ void note(int row, u64 value) { atomicAdd(out + row * columns + column, value | 1); }
  __device__ u64 next() { return mix(column, ++steps); }  // the same in every run
  __device__ i64 choose() { return next() >> 33; }

  __device__ void dawdle() {
    dice = mix(dice, 0);
    if (slow && (dice & in[RARITY]) == 0) idle(dice >> 50, nullptr);
  }

  // The two sides of a witness. The one that is held waits for the other, but never for ever.
  __device__ volatile unsigned* done(int side) { return (volatile unsigned*)memory + side; }
  __device__ void before(int side) {
    if (in[HELD] == side) { idle(PATIENCE, done(3 - side)); idle(1 << 14, nullptr); }
  }
  __device__ void after(int side) {
    if (in[HELD] == 3 - side) { __threadfence(); *done(side) = 1; }
  }

  // An access that is not where the proofs say is flagged and left out, so it cannot fault the card.
  __device__ bool allowed(i64 address, int width, i64 size, bool inside, bool consecutive) {
    const u64 faults = (inside && address >= 0 && address <= size - width ? 0 : OUTSIDE) |
                       (consecutive && address % width == 0 ? 0 : MISALIGNED);
    if (faults) flag(faults);
    return !faults;
  }

  __device__ Words tag(u64 bits) {
    const unsigned low = (unsigned)bits | 1, high = bits >> 32;
    return Words{{low, high, ~low, ~high}};
  }

  __device__ const unsigned char* stored_tag(u64 bits) { return (const unsigned char*)in + bits % (TAG_WORDS / 2) * 16; }

  template <int Width, bool Shared> __device__ void read(int row, unsigned char* p) {
    const Words v = load<Width, Shared>(p);
    note(row, mix(mix(++steps, (u64)v.w[1] << 32 | v.w[0]), (u64)v.w[3] << 32 | v.w[2]));
  }

  // A write reads first, so that two writes in the wrong order show even if nothing reads them.
  template <int Width, bool Shared> __device__ void write(int row, unsigned char* p) {
    read<Width, Shared>(row, p);
    store<Width, Shared>(p, tag(next()));
  }

  template <int Width> __device__ void async_write(int row, unsigned char* p) {
    read<Width, true>(row, p);
    copy_async<Width>(p, stored_tag(next()));
  }

  // Threads that hold copies of one value write it together. They leave one tag, and cannot look first.
  template <int Width, bool Shared> __device__ void replicated_write(int row, unsigned char* p, u64 value) {
    store<Width, Shared>(p, tag(mix(mix(value, row), blockIdx.x)));
    note(row, 1);
  }

  template <int Width> __device__ void replicated_async_write(int row, unsigned char* p, u64 value) {
    copy_async<Width>(p, stored_tag(mix(mix(value, row), blockIdx.x)));
    note(row, 1);
  }

  // Atomic and relaxed accesses may come in any order, so they check nothing, and what they leave
  // commutes: XORs, or where there are relaxed writes, ORs and stores of all ones.
  template <int Width, bool Shared> __device__ void relaxed_read(int row, unsigned char* p) {
    load<Width, Shared>(p);
    note(row, 1);
  }

  template <int Width, bool Shared> __device__ void relaxed_write(int row, unsigned char* p) {
    store<Width, Shared>(p, Words{{~0u, ~0u, ~0u, ~0u}});
    note(row, 1);
  }

  template <int Width, bool Or> __device__ void atomic(int row, unsigned char* p) {
    const Words v = tag(next());
    const unsigned byte = (u64)p % 4, mask = ~0u >> (Width < 4 ? 32 - 8 * Width : 0);
    for (int i = 0; i < (Width + 3) / 4; ++i) {
      unsigned* word = (unsigned*)(p - byte) + i;
      if (Or) atomicOr(word, (v.w[i] & mask) << 8 * byte);
      else atomicXor(word, (v.w[i] & mask) << 8 * byte);
    }
    note(row, 1);
  }

  __device__ unsigned lanes() {
    const unsigned left = blockDim.x - threadIdx.x / 32 * 32;
    return left < 32 ? (1u << left) - 1 : ~0u;
  }

  // Waiting for more groups than the spec does is one of the orders that it allows.
  __device__ void wait_for(i64 newest) {
    if (newest >= 6) wait<6>();
    else if (newest == 5) wait<5>();
    else if (newest == 4) wait<4>();
    else if (newest == 3) wait<3>();
    else if (newest == 2) wait<2>();
    else if (newest == 1) wait<1>();
    else wait<0>();
  }
};

}  // namespace lay

// The subset of CUDA C that the kernels use. Each CUDA thread is a fiber that runs until it reaches a barrier.
//
// A warp runs as far ahead as the barriers allow, and blocks alternate the order of their warps, so a missing
// __syncthreads gives a wrong answer every time.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

struct Index { unsigned x, y, z; };
struct alignas(16) int4 { int x, y, z, w; };
static Index threadIdx, blockIdx, blockDim;

enum FiberState { WARP_BARRIER, BLOCK_BARRIER, FINISHED };
struct Fiber { ucontext_t context; FiberState state; unsigned exchange_count; char stack[1 << 16]; };
static Fiber fibers[1024];
static ucontext_t scheduler;
static std::function<void()> kernel_body;

static void yield_fiber(FiberState state) {
  fibers[threadIdx.x].state = state;
  swapcontext(&fibers[threadIdx.x].context, &scheduler);
}

static void run_block() {
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    Fiber &fiber = fibers[thread];
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
    fiber.exchange_count = 0;
    makecontext(&fiber.context, [] { kernel_body(), yield_fiber(FINISHED); }, 0);
  }
  for (unsigned warp_count = blockDim.x / 32, finished = 0; finished < warp_count;) {
    for (unsigned i = 0; i < warp_count; ++i) {
      const unsigned first = 32 * (blockIdx.x % 2 ? warp_count - 1 - i : i);
      do {
        for (threadIdx.x = first; threadIdx.x < first + 32; ++threadIdx.x) {
          swapcontext(&scheduler, &fibers[threadIdx.x].context);
          if (fibers[threadIdx.x].state != fibers[first].state) abort();  // only part of a warp reached a barrier
        }
      } while (fibers[first].state == WARP_BARRIER);
      finished += fibers[first].state == FINISHED;
    }
    if (finished % warp_count) abort();  // only part of the block reached __syncthreads
  }
}

inline void __syncthreads() { yield_fiber(BLOCK_BARRIER); }

// Each lane contributes a value and reads all of its warp. The array is double-buffered, since a lane may run ahead.
template <class T> const T *exchange_in_warp(T value) {
  static T values[2][32];
  T *buffer = values[fibers[threadIdx.x].exchange_count++ % 2];
  buffer[threadIdx.x % 32] = value;
  yield_fiber(WARP_BARRIER);
  return buffer;
}

template <class T> T __shfl_xor_sync(unsigned, T value, int mask) {
  return exchange_in_warp(value)[threadIdx.x % 32 ^ mask];
}

inline void atomicMin(long long *target, long long value) { *target = std::min(*target, value); }

// The tensor-core instructions, by the fragment layouts of the PTX manual ("Matrix Fragments for mma.m16n8k32" and
// "for mma.m8n8k16"). Byte b of a register in lane 4g + m is element k = 4m + b of row g of A, or of column g of B.
// In m16n8k32, a1 and a3 are rows g + 8, and a2, a3 and b1 are k + 16. The lane gets columns 2m and 2m + 1 of row g.
struct Fragments { int a[4], b[2]; };

__attribute__((no_sanitize("undefined")))
inline int compute_dot_product(const Fragments *lanes, int a, int b, int column) {
  const int row = threadIdx.x % 32 / 4;
  column += threadIdx.x % 4 * 2;
  int8_t left[16], right[16];
  for (int m = 0; m < 4; ++m) {
    memcpy(left + 4 * m, &lanes[4 * row + m].a[a], 4);
    memcpy(right + 4 * m, &lanes[4 * column + m].b[b], 4);
  }
  int sum = 0;
  for (int k = 0; k < 16; ++k) sum += left[k] * right[k];
  return sum;
}

inline void mma_16x8x32(int (&c)[4], int a0, int a1, int a2, int a3, int b0, int b1) {
  const Fragments *lanes = exchange_in_warp(Fragments{{a0, a1, a2, a3}, {b0, b1}});
  for (int i = 0; i < 4; ++i)
    c[i] += compute_dot_product(lanes, i / 2, 0, i % 2) + compute_dot_product(lanes, i / 2 + 2, 1, i % 2);
}

inline void mma_8x8x16(int &c0, int &c1, int a, int b) {
  const Fragments *lanes = exchange_in_warp(Fragments{{a}, {b}});
  c0 += compute_dot_product(lanes, 0, 0, 0);
  c1 += compute_dot_product(lanes, 0, 0, 1);
}

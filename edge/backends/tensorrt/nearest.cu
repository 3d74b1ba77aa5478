// Finds the nearest memory bank row for each query, in exact integer arithmetic. No distance matrix is stored.
//
// |q - b|^2 = |q|^2 + |b|^2 - 2 q.b, and the dot products run on the tensor cores. Three kernels run in sequence:
// pack_queries, search_tiles, unpack_nearest. Both operands are zero-padded to whole tiles, so the search needs no
// bounds checks. All norms here are squared. kernels.py repeats the three constants below.

constexpr int THREADS_PER_BLOCK = 256;
constexpr int TILE_ROWS = 128;  // queries, and memory bank rows, per block
// Channels held in shared memory at a time. That is 16 KiB per block, so only registers limit occupancy on an Orin.
constexpr int TILE_CHANNELS = 64;

constexpr int WARP_SIZE = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int VECTORS_PER_ROW = TILE_CHANNELS / 16;  // 16-byte loads per row of a tile

// A candidate is distance * 2^32 + row, so the minimum candidate has the lowest row among equal distances.
constexpr long long ROW_RANGE = 1LL << 32;
constexpr long long NO_CANDIDATE = 0x7fffffffffffffffLL;

// The two tensor core instructions. The CPU emulator in tests/ defines its own.
#ifdef __CUDACC__
#if __CUDA_ARCH__ >= 800
__device__ inline void mma_16x8x32(int (&c)[4], int a0, int a1, int a2, int a3, int b0, int b1) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
               : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
#else
__device__ inline void mma_8x8x16(int &c0, int &c1, int a, int b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+r"(c0), "+r"(c1)
               : "r"(a), "r"(b));
}
#endif
#endif

// Accumulates the dot products of 16 queries with 8 bank rows over 64 channels, across a warp. Lane 4g + m supplies 16
// channels of the queries g (upper) and g + 8 (lower) and of bank row g. It receives the sums of those queries with the
// rows 2m and 2m + 1. The instruction's channel order differs, which does not change an integer sum.
__device__ inline void accumulate_products(int (&sums)[4], int4 upper, int4 lower, int4 row) {
#if __CUDA_ARCH__ >= 800
  mma_16x8x32(sums, upper.x, lower.x, upper.y, lower.y, row.x, row.y);
  mma_16x8x32(sums, upper.z, lower.z, upper.w, lower.w, row.z, row.w);
#else
  const int queries[2][4] = {{upper.x, upper.y, upper.z, upper.w}, {lower.x, lower.y, lower.z, lower.w}};
  const int row_words[4] = {row.x, row.y, row.z, row.w};
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    mma_8x8x16(sums[0], sums[1], queries[0][k], row_words[k]);
    mma_8x8x16(sums[2], sums[3], queries[1][k], row_words[k]);
  }
#endif
}

// Rounds queries [query_count, channel_count] to int8 rows of row_bytes, and resets best_candidates.
// One warp processes one padded row.
extern "C" __global__ void pack_queries(const float *queries, signed char *packed, int *query_norms,
                                        long long *best_candidates, int query_count, int channel_count, int row_bytes) {
  const int lane = threadIdx.x % WARP_SIZE;
  const long long query = blockIdx.x * (THREADS_PER_BLOCK / WARP_SIZE) + threadIdx.x / WARP_SIZE;
  int norm = 0;
  for (int channel = lane; channel < row_bytes; channel += WARP_SIZE) {
    const bool is_padding = query >= query_count || channel >= channel_count;
    const float value = is_padding ? 0.0f : queries[query * channel_count + channel];
    const int rounded = (int)rintf(fminf(fmaxf(value, -127.0f), 127.0f));
    packed[query * row_bytes + channel] = (signed char)rounded;
    norm += rounded * rounded;
  }
  for (int offset = WARP_SIZE / 2; offset > 0; offset /= 2) norm += __shfl_xor_sync(ALL_LANES, norm, offset);
  if (lane == 0) {
    query_norms[query] = norm;
    best_candidates[query] = NO_CANDIDATE;
  }
}

// Block (x, y) compares bank tile x with query tile y. Each of its 8 warps processes 32 queries and 64 bank rows.
// The bank's padding rows have the maximum norm, so they are never the nearest.
extern "C" __global__ void __launch_bounds__(THREADS_PER_BLOCK, 2)
    search_tiles(const int4 *queries, const int4 *bank, const int *bank_norms, long long *best_candidates,
                 int row_bytes) {
  // Eight lanes read 128 adjacent bytes at a time, so the tiles need no padding against shared memory bank conflicts.
  __shared__ int4 query_tile[TILE_ROWS][VECTORS_PER_ROW], bank_tile[TILE_ROWS][VECTORS_PER_ROW];

  const int warp = threadIdx.x / WARP_SIZE, group = threadIdx.x % WARP_SIZE / 4, lane_in_group = threadIdx.x % 4;
  const int warp_query = warp / 2 * 32, warp_row = warp % 2 * 64;
  const int first_query = blockIdx.y * TILE_ROWS, first_row = blockIdx.x * TILE_ROWS;
  const long long row_stride = row_bytes / 16;

  int sums[2][8][4] = {};
  for (int first_vector = 0; first_vector < row_stride; first_vector += VECTORS_PER_ROW) {
#pragma unroll
    for (int row_offset = 0; row_offset < TILE_ROWS; row_offset += THREADS_PER_BLOCK / VECTORS_PER_ROW) {
      const int row = row_offset + threadIdx.x / VECTORS_PER_ROW;
      query_tile[row][lane_in_group] = queries[(first_query + row) * row_stride + first_vector + lane_in_group];
      bank_tile[row][lane_in_group] = bank[(first_row + row) * row_stride + first_vector + lane_in_group];
    }
    __syncthreads();
    int4 query_fragments[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) query_fragments[i] = query_tile[warp_query + 8 * i + group][lane_in_group];
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const int4 bank_fragment = bank_tile[warp_row + 8 * j + group][lane_in_group];
      accumulate_products(sums[0][j], query_fragments[0], query_fragments[1], bank_fragment);
      accumulate_products(sums[1][j], query_fragments[2], query_fragments[3], bank_fragment);
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) {
    int min_distance = 0x7fffffff, nearest_row = 0;  // without the query's norm, which unpack_nearest adds
#pragma unroll
    for (int j = 0; j < 16; ++j) {  // in ascending row order
      const int row = first_row + warp_row + j / 2 * 8 + 2 * lane_in_group + j % 2;
      const int distance = bank_norms[row] - 2 * sums[i / 2][j / 2][i % 2 * 2 + j % 2];
      if (distance < min_distance) {
        min_distance = distance;
        nearest_row = row;
      }
    }
    long long candidate = min_distance * ROW_RANGE + nearest_row;
#pragma unroll
    for (int offset = 1; offset < 4; offset *= 2) {
      const long long other = __shfl_xor_sync(ALL_LANES, candidate, offset);
      candidate = other < candidate ? other : candidate;
    }
    if (lane_in_group == 0) atomicMin(&best_candidates[first_query + warp_query + 8 * i + group], candidate);
  }
}

// Splits each query's best candidate into its row index and squared distance. One thread processes one query.
extern "C" __global__ void unpack_nearest(const long long *best_candidates, const int *query_norms, int *indices,
                                          int *squared_distances, int query_count) {
  const int query = blockIdx.x * THREADS_PER_BLOCK + threadIdx.x;
  if (query >= query_count) return;
  indices[query] = (int)(best_candidates[query] & (ROW_RANGE - 1));
  squared_distances[query] = (int)(best_candidates[query] >> 32) + query_norms[query];
}

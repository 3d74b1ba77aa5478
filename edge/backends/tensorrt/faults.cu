// The distance from each query descriptor to each fault descriptor.

enum Metric { EUCLIDEAN, COSINE, L1 };  // in the order of METRICS in kernels.py

__device__ inline float sum_over_warp(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffffu, value, step);
  return value;
}

// queries [query_count, size] and faults [fault_count, size] give distances [query_count, fault_count].
// One warp computes one pair, so that its lanes' reads are coalesced.
extern "C" __global__ void compute_fault_distances(const float *queries, const float *faults, float *distances,
                                                   int query_count, int fault_count, int size, int metric) {
  const int lane = threadIdx.x % 32;
  const long long pair = (long long)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  if (pair >= (long long)query_count * fault_count) return;  // uniform across the warp, as the shuffles require
  const float *query = queries + pair / fault_count * size, *fault = faults + pair % fault_count * size;

  float sum = 0.0f, query_squared_norm = 0.0f, fault_squared_norm = 0.0f;
  for (int channel = lane; channel < size; channel += 32) {
    const float a = query[channel], b = fault[channel];
    sum += metric == COSINE ? a * b : metric == L1 ? fabsf(a - b) : (a - b) * (a - b);
    query_squared_norm += a * a;
    fault_squared_norm += b * b;
  }
  sum = sum_over_warp(sum);
  if (metric == EUCLIDEAN) sum = sqrtf(sum);
  if (metric == COSINE) {
    const float norm_product = sqrtf(sum_over_warp(query_squared_norm)) * sqrtf(sum_over_warp(fault_squared_norm));
    sum = 1.0f - sum / fmaxf(norm_product, 1e-12f);
  }
  if (lane == 0) distances[pair] = sum;
}

// A libcuda for the real PyCUDA to load. It runs the unchanged kernels on the CPU, and is stricter than a GPU:
// queued work waits until the stream is synchronised, new memory holds garbage, and an access past its end crashes.
#include <sys/mman.h>

#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "threads.h"

#include "faults.cu"
#include "nearest.cu"

enum { OK, INVALID_VALUE = 1, INVALID_CONTEXT = 201, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700 };
static thread_local int context_depth;
static std::vector<std::function<void()>> queue;
static std::map<char *, size_t> mapped_sizes;
constexpr size_t PAGE_BYTES = 4096;

// For the tests to read and set.
long allocation_count, live_allocation_count, uploaded_bytes, downloaded_bytes;
int sticky_error;

#define REQUIRE_CONTEXT if (!context_depth) return INVALID_CONTEXT
#define REQUIRE_NO_ERROR REQUIRE_CONTEXT; if (sticky_error) return sticky_error

// Unpacks a kernel's parameters by its own signature. Returns nullptr if the caller packed another size.
using Binder = std::function<std::function<void()>(const char *, size_t)>;
template <class... Ts> Binder create_binder(void (*kernel)(Ts...)) {
  return [=](const char *data, size_t size) -> std::function<void()> {
    size_t offset = 0;
    auto read_next = [&](auto value) {
      offset = (offset + sizeof value - 1) / sizeof value * sizeof value;
      memcpy(&value, data + std::exchange(offset, offset + sizeof value), sizeof value);
      return value;
    };
    std::tuple<Ts...> arguments{read_next(Ts())...};
    if (offset != size) return nullptr;
    return [=] { std::apply(kernel, arguments); };
  };
}
#define KERNEL(name) {#name, create_binder(name)}
static std::map<std::string, Binder> kernels = {
    KERNEL(pack_queries), KERNEL(search_tiles), KERNEL(unpack_nearest), KERNEL(compute_fault_distances)};

extern "C" {
int cuInit(unsigned) { return OK; }
int cuDriverGetVersion(int *version) { return *version = atoi(getenv("EMULATED_CUDA") ?: "12060"), OK; }
int cuGetErrorString(int, const char **text) { return *text = "emulated CUDA error", OK; }
int cuDeviceGet(int *device, int) { return *device = 0, OK; }
int cuDeviceGetName(char *name, int, int) { return strcpy(name, "Emulator"), OK; }
int cuDeviceGetAttribute(int *value, int, int) { return *value = 8, OK; }
int cuDeviceComputeCapability(int *major, int *minor, int) {
  return *major = __CUDA_ARCH__ / 100, *minor = __CUDA_ARCH__ / 10 % 10, OK;
}
int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &mapped_sizes, OK; }
int cuDevicePrimaryCtxRelease_v2(int) { return OK; }
int cuCtxPushCurrent_v2(void *) { return ++context_depth, OK; }
int cuCtxPopCurrent_v2(void **) { REQUIRE_CONTEXT; return --context_depth, OK; }

int cuStreamCreate(void **stream, unsigned) { REQUIRE_NO_ERROR; return *stream = &queue, OK; }
int cuStreamDestroy_v2(void *) { return OK; }
int cuStreamSynchronize(void *stream) {
  REQUIRE_NO_ERROR;
  if (stream != &queue) return INVALID_VALUE;
  for (auto &work : std::exchange(queue, {})) work();
  return OK;
}
static int enqueue(void *stream, std::function<void()> work) {
  REQUIRE_NO_ERROR;
  return stream == &queue ? queue.push_back(work), OK : INVALID_VALUE;
}

int cuMemAlloc_v2(char **address, size_t size) {
  REQUIRE_NO_ERROR;
  if (!size) return INVALID_VALUE;
  const size_t mapped_size = (size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  char *start = (char *)mmap(nullptr, mapped_size + 2 * PAGE_BYTES, PROT_NONE, flags, -1, 0) + PAGE_BYTES;
  mprotect(start, mapped_size, PROT_READ | PROT_WRITE);
  memset(start, 0xc5, mapped_size);
  mapped_sizes[*address = start + mapped_size - size] = mapped_size;
  return ++allocation_count, ++live_allocation_count, OK;
}
int cuMemFree_v2(char *address) {
  REQUIRE_CONTEXT;
  cuStreamSynchronize(&queue);
  mmap(address - uintptr_t(address) % PAGE_BYTES, mapped_sizes.extract(address).mapped(), PROT_NONE,
       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);  // never reused, so a later access crashes
  return --live_allocation_count, OK;
}
int cuMemHostAlloc(char **address, size_t size, unsigned) { return cuMemAlloc_v2(address, size); }
int cuMemFreeHost(char *address) { return cuMemFree_v2(address); }
int cuMemcpyHtoDAsync_v2(void *destination, const void *source, size_t size, void *stream) {
  return uploaded_bytes += size, enqueue(stream, [=] { memcpy(destination, source, size); });
}
int cuMemcpyDtoHAsync_v2(void *destination, const void *source, size_t size, void *stream) {
  return downloaded_bytes += size, enqueue(stream, [=] { memcpy(destination, source, size); });
}
int cuMemcpyDtoDAsync_v2(void *destination, const void *source, size_t size, void *stream) {
  return enqueue(stream, [=] { memcpy(destination, source, size); });
}

int cuModuleLoadDataEx(void **module, const char *image, unsigned, void *, void **options) {
  REQUIRE_NO_ERROR;
  options[1] = options[3] = nullptr;  // the lengths of the two logs
  return *module = &kernels, memcmp(image, "\177ELF", 4) ? INVALID_VALUE : OK;
}
int cuModuleUnload(void *) { return OK; }
int cuModuleGetFunction(Binder **function, void *, const char *name) {
  return kernels.count(name) ? *function = &kernels[name], OK : NOT_FOUND;
}
int cuFuncSetBlockShape(void *, int, int, int) { return OK; }
int cuLaunchKernel(Binder *function, unsigned columns, unsigned rows, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, void *stream, void **, void **extra) {
  static int launches_until_failure = atoi(getenv("EMULATED_FAILURE_AT_LAUNCH") ?: "0");
  if (--launches_until_failure == 0) sticky_error = ILLEGAL_ADDRESS;
  auto bound = (*function)((const char *)extra[1], *(size_t *)extra[3]);
  if (!bound || !columns || !rows || rows > 65535) return INVALID_VALUE;
  return enqueue(stream, [=] {
    kernel_body = bound;
    blockDim.x = threads;
    for (blockIdx.y = 0; blockIdx.y < rows; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < columns; ++blockIdx.x) run_block();
  });
}
}

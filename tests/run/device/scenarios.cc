// Uses of the CUDA runtime. Each function but `correct` makes one mistake, and ignores the status.
// Usage: scenarios NAME...

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <source_location>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/run/device/cudart.h"

namespace {

constexpr auto kToHost = Direction::device_to_host;
constexpr auto kToDevice = Direction::host_to_device;
constexpr Size kSize = 8192;
char host[4 * kSize];
const Handle kStream = host;

void require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "line %u failed\n", where.line());
  std::exit(3);
}

void ok(Status status, std::source_location where = std::source_location::current()) {
  require(status == Status::success, where);
}

char* fresh(Size size = kSize) {
  void* pointer = nullptr;
  ok(cudaMalloc(&pointer, size));
  return static_cast<char*>(pointer);
}

char* freed(Size size = kSize) {
  char* pointer = fresh(size);
  ok(cudaFree(pointer));
  return pointer;
}

void* pooled() {
  void* pointer = nullptr;
  ok(cudaMallocAsync(&pointer, kSize, kStream));
  return pointer;
}

Status copy_volume(Position from) {
  Pitched volume = {};
  ok(cudaMalloc3D(&volume, {100, 4, 3}));
  const Copy3D copy = {
      {nullptr, from, volume}, {nullptr, {}, {host, 100, 100, 3}}, {100, 3, 2}, kToHost};
  const Status status = cudaMemcpy3D(&copy);
  ok(cudaFree(volume.pointer));
  return status;
}

void within_bounds() {
  char* pointer = fresh();
  ok(cudaMemcpy(pointer + 1, host, kSize - 1, kToDevice));
  ok(cudaMemcpy(host, pointer + kSize, 0, kToHost));
  ok(cudaFree(pointer));
  ok(cudaFree(nullptr));
  ok(cudaFree(fresh(0)));
  void* rows = nullptr;
  require(cudaMalloc(&rows, Size{1} << 40) != Status::success);
  Size pitch = 0;
  ok(cudaMallocPitch(&rows, &pitch, 100, 4));
  // The last row needs no padding.
  ok(cudaMemcpy2D(static_cast<char*>(rows) + pitch - 100, pitch, host, 100, 100, 4, kToDevice));
  ok(cudaFree(rows));
  ok(copy_volume({0, 1, 1}));
}

void reuse_addresses() {
  char* first = freed();
  require(fresh(2 * kSize) == first);
  ok(cudaMemset(first, 0, 2 * kSize));
  ok(cudaFree(first));

  // The driver takes over freed addresses, and later frees and replaces a live block, all unseen.
  void* unseen = nullptr;
  ok(cuMemAlloc_v2(&unseen, kSize));
  require(unseen == first);
  ok(cudaMemcpy(host, unseen, kSize, kToHost));
  ok(cudaFree(unseen));
  ok(cuMemFree_v2(fresh()));
  ok(cuMemAlloc_v2(&unseen, 4 * kSize));
  require(unseen == first);
  ok(cudaMemcpy(host, unseen, 4 * kSize, kToHost));
  ok(cudaFree(unseen));

  // Plain host memory comes to lie where pinned memory was.
  char* device = fresh();
  void* pinned = nullptr;
  ok(cudaMallocHost(&pinned, kSize));
  ok(cudaFreeHost(pinned));
  require(mprotect(pinned, kSize, PROT_READ) == 0);
  ok(cudaMemcpy(device, pinned, kSize, kToDevice));
  require(mprotect(pinned, kSize, PROT_NONE) == 0);
  ok(cudaFree(device));
}

void order_by_stream() {
  void* pointer = pooled();
  ok(cudaMemcpyAsync(host, pointer, kSize, kToHost, kStream));
  ok(cudaFreeAsync(pointer, kStream));
  void* again = nullptr;
  ok(cuMemAllocAsync(&again, kSize, kStream));
  require(again == pointer);
  ok(cudaMemset(again, 0, kSize));
  ok(cudaFreeAsync(again, kStream));

  // What a graph allocates is freed after each launch.
  ok(cudaStreamBeginCapture(kStream, 0));
  pointer = pooled();
  ok(cudaStreamEndCapture(kStream, nullptr));
  for (int launch = 0; launch < 2; ++launch) ok(cudaFreeAsync(pointer, kStream));
}

using LookUp = decltype(&cuGetProcAddress_v2);

template <typename Function>
Function entry_point(LookUp look_up, const char* name) {
  void* function = nullptr;
  ok(look_up(name, &function, 13000, 0, 0));
  return reinterpret_cast<Function>(function);
}

void reuse_through_entry_points() {
  const auto looked_up = entry_point<LookUp>(cuGetProcAddress_v2, "cuGetProcAddress");
  for (const LookUp look_up : {cuGetProcAddress_v2, cudaGetDriverEntryPoint, looked_up}) {
    for (const char* name : {"cuMemAllocAsync", "cuMemAllocFromPoolAsync"}) {
      void* pointer = pooled();
      ok(cudaFreeAsync(pointer, kStream));
      void* again = nullptr;
      ok(entry_point<decltype(&cuMemAllocFromPoolAsync)>(look_up, name)(&again, kSize, kStream,
                                                                        kStream));
      require(again == pointer);
      ok(cudaMemset(again, 0, kSize));
      ok(cudaFreeAsync(again, kStream));
    }
  }
}

void outlive_a_reset() {
  void* from_pool = pooled();
  ok(cudaSetDevice(1));
  char* elsewhere = fresh();
  ok(cudaSetDevice(0));
  ok(cudaDeviceReset());
  ok(cudaMemcpyPeer(from_pool, 0, elsewhere, 1, kSize));
  ok(cudaFree(from_pool));
  ok(cudaFree(elsewhere));
}

void churn() {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (Size thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      std::vector<char*> held(16);
      for (Size step = 0; step < 500; ++step) {
        char*& pointer = held[(step * 7) % held.size()];
        ok(cudaFree(pointer));
        const Size size = 1 + ((step * 2741 + thread) % (4 * kSize));
        pointer = fresh(size);
        ok(cudaMemset(pointer, 0, size));
      }
      for (char* pointer : held) ok(cudaFree(pointer));
    });
  }
}

void correct() {
  within_bounds();
  reuse_addresses();
  order_by_stream();
  reuse_through_entry_points();
  outlive_a_reset();
  churn();
}

void double_free() { cudaFree(freed()); }
void interior_free() { cudaFree(fresh() + 512); }
void unknown_free() { cudaFree(host); }
void wrong_function() { cudaFreeHost(fresh()); }
void read_freed() { cudaMemcpy(host, freed() + 16, 16, kToHost); }
void write_freed() { cudaMemcpy_ptds(freed(), host, 16, kToDevice); }
void infer_freed() { cudaMemcpyAsync(host, freed(), 16, Direction::inferred, kStream); }
void set_freed() { cudaMemsetAsync_ptsz(freed(), 0, 16, kStream); }
void one_byte_over() { cudaMemcpy(host, fresh() + 1, kSize, kToHost); }
void start_at_the_end() { cudaMemset(fresh(100) + 100, 0, 1); }
void negative_size() { cudaMemset(fresh() + 8, 0, static_cast<Size>(-1)); }
void one_row_over() { cudaMemcpy2D(fresh(), 1024, host, 100, 100, 9, kToDevice); }
void one_slice_over() { copy_volume({0, 1, 2}); }

void peer_freed() {
  char* to = fresh();
  cudaMemcpyPeer(to, 0, freed(), 1, 16);
}

void batch_over() {
  void* const to[] = {fresh(), fresh()};
  const void* const from[] = {host, host};
  const Size sizes[] = {kSize, kSize + 1};
  cudaMemcpyBatchAsync(to, from, sizes, 2, nullptr, nullptr, 0, nullptr, nullptr);
}

void managed_over() {
  void* pointer = nullptr;
  ok(cudaMallocManaged(&pointer, 100, 1));
  cudaMemcpy(pointer, host, 101, Direction::inferred);
}

void partly_reused() {
  char* large = freed(4 * kSize);
  require(fresh() == large);
  ok(cudaMemset(large, 0, kSize));
  cudaMemset(large + (2 * kSize), 0, 16);
}

void queue_after_free() {
  reuse_through_entry_points();
  void* pointer = pooled();
  ok(cudaFreeAsync(pointer, kStream));
  cudaMemcpyAsync(host, pointer, 16, kToHost, kStream);
}

void double_free_async() {
  void* pointer = pooled();
  ok(cudaFreeAsync(pointer, kStream));
  cudaFreeAsync(pointer, kStream);
}

void use_after_reset() {
  char* pointer = fresh();
  ok(cudaDeviceReset());
  cudaMemset(pointer, 0, 16);
}

void crash_on_pinned() {
  char* device = fresh();
  void* pinned = nullptr;
  ok(cudaMallocHost(&pinned, kSize));
  ok(cudaFreeHost(pinned));
  cudaMemcpy(device, pinned, 16, kToDevice);
}

}  // namespace

#define SCENARIO(name) {#name, name}

extern "C" void run_scenario(const char* name) {
  const std::map<std::string_view, void (*)()> scenarios = {
      SCENARIO(correct),          SCENARIO(double_free),       SCENARIO(interior_free),
      SCENARIO(unknown_free),     SCENARIO(wrong_function),    SCENARIO(read_freed),
      SCENARIO(write_freed),      SCENARIO(infer_freed),       SCENARIO(set_freed),
      SCENARIO(one_byte_over),    SCENARIO(start_at_the_end),  SCENARIO(negative_size),
      SCENARIO(one_row_over),     SCENARIO(one_slice_over),    SCENARIO(peer_freed),
      SCENARIO(batch_over),       SCENARIO(managed_over),      SCENARIO(partly_reused),
      SCENARIO(queue_after_free), SCENARIO(double_free_async), SCENARIO(use_after_reset),
      SCENARIO(crash_on_pinned)};
  scenarios.at(name)();
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) run_scenario(argv[i]);
}

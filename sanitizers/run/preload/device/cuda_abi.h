#pragma once

// The part of CUDA's binary interface that the checker uses, so that it builds with no toolkit.
// Where there is one, tests/run/device/toolkit.cc holds all of this to its headers.

#include <cstddef>
#include <cstdint>

namespace strain::preload::device {

using Size = std::size_t;
/// A stream, a pool, an array or a symbol.
using Handle = const void*;

enum class Status : int {
  success = 0,
  invalid_value = 1,
  invalid_device_pointer = 17,
  insufficient_driver = 35,
  no_device = 100,
  symbol_not_found = 302
};

enum class Direction : int {
  host_to_host,
  host_to_device,
  device_to_host,
  device_to_device,
  inferred
};

struct Extent {
  Size width, height, depth;
};

struct Position {
  Size x, y, z;
};

struct Pitched {
  void* pointer;
  Size pitch, width, height;
};

/// One end of a 3D copy, which is an array or else linear memory.
struct Volume {
  Handle array;
  Position position;
  Pitched memory;
};

struct Copy3D {
  Volume from, to;
  Extent extent;
  Direction direction;
};

struct PeerCopy3D {
  Volume from;
  int from_device;
  Volume to;
  int to_device;
  Extent extent;
};

struct PointerAttributes {
  /// Zero for memory that CUDA does not know.
  int type;
  /// The rest has grown from release to release.
  std::uint64_t room[31];
};

}  // namespace strain::preload::device

// Each call that is interposed: its name, parameters, arguments, and the operation of checks.h that
// it is. Those given to PTDS and PTSZ have a twin with that suffix, for per-thread default streams.
// clang-format off
#define STRAIN_CUDA_CALLS(CALL, PTDS, PTSZ) \
  CALL(cudaMalloc, (void** p, Size n), (p, n), Allocate(p, n, Memory::device)) \
  CALL(cudaMallocManaged, (void** p, Size n, unsigned f), (p, n, f), Allocate(p, n, Memory::managed)) \
  CALL(cudaMallocHost, (void** p, Size n), (p, n), Allocate(p, n, Memory::pinned)) \
  CALL(cudaHostAlloc, (void** p, Size n, unsigned f), (p, n, f), Allocate(p, n, Memory::pinned)) \
  CALL(cudaMallocPitch, (void** p, Size* pitch, Size w, Size h), (p, pitch, w, h), Allocate(p, pitch, h)) \
  CALL(cudaMalloc3D, (Pitched* p, Extent e), (p, e), Allocate(p, e)) \
  PTSZ(cudaMallocAsync, (void** p, Size n, Handle s), (p, n, s), Allocate(p, n, Memory::pooled, s)) \
  PTSZ(cudaMallocFromPoolAsync, (void** p, Size n, Handle pool, Handle s), (p, n, pool, s), Allocate(p, n, Memory::pooled, s)) \
  CALL(cudaMemPoolImportPointer, (void** p, Handle pool, void* data), (p, pool, data), Forget(p, 1)) \
  PTSZ(cuMemAllocAsync, (void** p, Size n, Handle s), (p, n, s), Forget(p, n)) \
  PTSZ(cuMemAllocFromPoolAsync, (void** p, Size n, Handle pool, Handle s), (p, n, pool, s), Forget(p, n)) \
  \
  CALL(cudaFree, (void* p), (p), Free(p, Memory::device)) \
  CALL(cudaFreeHost, (void* p), (p), Free(p, Memory::pinned)) \
  PTSZ(cudaFreeAsync, (void* p, Handle s), (p, s), Free(p, Memory::pooled, s)) \
  CALL(cudaDeviceReset, (), (), Reset()) \
  CALL(cudaMemPoolDestroy, (Handle pool), (pool), DestroyPool()) \
  \
  PTDS(cudaMemcpy, (void* to, const void* from, Size n, Direction d), (to, from, n, d), Copy(bytes(to, n), bytes(from, n), d)) \
  PTSZ(cudaMemcpyAsync, (void* to, const void* from, Size n, Direction d, Handle s), (to, from, n, d, s), Copy(bytes(to, n), bytes(from, n), d)) \
  PTSZ(cudaMemcpyWithAttributesAsync, (void* to, const void* from, Size n, void* a, Handle s), (to, from, n, a, s), Copy(bytes(to, n), bytes(from, n), Direction::inferred)) \
  CALL(cudaMemcpyPeer, (void* to, int i, const void* from, int j, Size n), (to, i, from, j, n), Copy(bytes(to, n), bytes(from, n))) \
  CALL(cudaMemcpyPeerAsync, (void* to, int i, const void* from, int j, Size n, Handle s), (to, i, from, j, n, s), Copy(bytes(to, n), bytes(from, n))) \
  PTDS(cudaMemcpy2D, (void* to, Size tp, const void* from, Size fp, Size w, Size h, Direction d), (to, tp, from, fp, w, h, d), Copy(rows(to, tp, w, h), rows(from, fp, w, h), d)) \
  PTSZ(cudaMemcpy2DAsync, (void* to, Size tp, const void* from, Size fp, Size w, Size h, Direction d, Handle s), (to, tp, from, fp, w, h, d, s), Copy(rows(to, tp, w, h), rows(from, fp, w, h), d)) \
  PTDS(cudaMemcpy3D, (const Copy3D* c), (c), Copy(c)) \
  PTSZ(cudaMemcpy3DAsync, (const Copy3D* c, Handle s), (c, s), Copy(c)) \
  PTDS(cudaMemcpy3DPeer, (const PeerCopy3D* c), (c), Copy(c)) \
  PTSZ(cudaMemcpy3DPeerAsync, (const PeerCopy3D* c, Handle s), (c, s), Copy(c)) \
  /* CUDA 12 has nine parameters, and CUDA 13 has eight and ignores the last. */ \
  PTSZ(cudaMemcpyBatchAsync, (void* const* to, const void* const* from, const Size* n, Size count, void* a, Size* i, Size k, void* x, void* y), (to, from, n, count, a, i, k, x, y), Batch(to, from, n, count)) \
  \
  PTDS(cudaMemcpyToSymbol, (Handle to, const void* from, Size n, Size o, Direction d), (to, from, n, o, d), Copy({}, bytes(from, n), d)) \
  PTSZ(cudaMemcpyToSymbolAsync, (Handle to, const void* from, Size n, Size o, Direction d, Handle s), (to, from, n, o, d, s), Copy({}, bytes(from, n), d)) \
  PTDS(cudaMemcpyFromSymbol, (void* to, Handle from, Size n, Size o, Direction d), (to, from, n, o, d), Copy(bytes(to, n), {}, d)) \
  PTSZ(cudaMemcpyFromSymbolAsync, (void* to, Handle from, Size n, Size o, Direction d, Handle s), (to, from, n, o, d, s), Copy(bytes(to, n), {}, d)) \
  PTDS(cudaMemcpy2DToArray, (Handle to, Size x, Size y, const void* from, Size fp, Size w, Size h, Direction d), (to, x, y, from, fp, w, h, d), Copy({}, rows(from, fp, w, h), d)) \
  PTSZ(cudaMemcpy2DToArrayAsync, (Handle to, Size x, Size y, const void* from, Size fp, Size w, Size h, Direction d, Handle s), (to, x, y, from, fp, w, h, d, s), Copy({}, rows(from, fp, w, h), d)) \
  PTDS(cudaMemcpy2DFromArray, (void* to, Size tp, Handle from, Size x, Size y, Size w, Size h, Direction d), (to, tp, from, x, y, w, h, d), Copy(rows(to, tp, w, h), {}, d)) \
  PTSZ(cudaMemcpy2DFromArrayAsync, (void* to, Size tp, Handle from, Size x, Size y, Size w, Size h, Direction d, Handle s), (to, tp, from, x, y, w, h, d, s), Copy(rows(to, tp, w, h), {}, d)) \
  \
  PTDS(cudaMemset, (void* to, int v, Size n), (to, v, n), Copy(bytes(to, n), {})) \
  PTSZ(cudaMemsetAsync, (void* to, int v, Size n, Handle s), (to, v, n, s), Copy(bytes(to, n), {})) \
  PTDS(cudaMemset2D, (void* to, Size tp, int v, Size w, Size h), (to, tp, v, w, h), Copy(rows(to, tp, w, h), {})) \
  PTSZ(cudaMemset2DAsync, (void* to, Size tp, int v, Size w, Size h, Handle s), (to, tp, v, w, h, s), Copy(rows(to, tp, w, h), {})) \
  PTDS(cudaMemset3D, (Pitched to, int v, Extent e), (to, v, e), Copy(slices({nullptr, {}, to}, e), {})) \
  PTSZ(cudaMemset3DAsync, (Pitched to, int v, Extent e, Handle s), (to, v, e, s), Copy(slices({nullptr, {}, to}, e), {}))

// Calls that are interposed only to keep the ledger true. A look-up has from three to five
// parameters, by release, and ignores the rest.
#define STRAIN_CUDA_WATCHED_CALLS(CALL, PTSZ) \
  CALL(cuMemPoolDestroy, (Handle pool), (pool), DestroyPool()) \
  CALL(cuGetProcAddress, (const char* n, void** f, Size a, Size b, Size c), (n, f, a, b, c), LookUpEntry(n, f)) \
  CALL(cuGetProcAddress_v2, (const char* n, void** f, Size a, Size b, Size c), (n, f, a, b, c), LookUpEntry(n, f)) \
  PTSZ(cudaGetDriverEntryPoint, (const char* n, void** f, Size a, Size b, Size c), (n, f, a, b, c), LookUpEntry(n, f)) \
  PTSZ(cudaGetDriverEntryPointByVersion, (const char* n, void** f, Size a, Size b, Size c), (n, f, a, b, c), LookUpEntry(n, f))
// clang-format on

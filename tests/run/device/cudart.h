#pragma once

// What the test programs and the double of the runtime declare, in place of the toolkit's headers.

#include "sanitizers/run/preload/device/cuda_abi.h"

using namespace strain::preload::device;  // NOLINT(google-global-names-in-headers)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DECLARE(name, parameters, ...) Status name parameters;
#define DECLARE_PTDS(name, parameters, ...) Status name parameters, name##_ptds parameters;
#define DECLARE_PTSZ(name, parameters, ...) Status name parameters, name##_ptsz parameters;
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
STRAIN_CUDA_CALLS(DECLARE, DECLARE_PTDS, DECLARE_PTSZ)
STRAIN_CUDA_WATCHED_CALLS(DECLARE, DECLARE_PTSZ)
Status cudaSetDevice(int device);
Status cudaStreamBeginCapture(Handle stream, int mode);
Status cudaStreamEndCapture(Handle stream, void** graph);
Status cuMemAlloc_v2(void** result, Size size);
Status cuMemFree_v2(void* pointer);
}

// What tells a library with NVIDIA's static runtime: the runtime's mark and imports, and a first
// call that opens the driver.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

extern "C" int use_runtime() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr || dlvsym(driver, "cuInit", "none") == nullptr) return 1;
  return shm_open("/cudart.shm.of-the-double", O_RDONLY, 0);
}

#include "fuzz/engines/native/native.h"

namespace strain::fuzz {

std::unique_ptr<Adapter> make_adapter() {
#if __has_feature(thread_sanitizer)
  // Races need threads. Elsewhere one thread is faster, and programs ask for more now and then.
  return make_native_adapter(3);
#else
  return make_native_adapter(1);
#endif
}

}  // namespace strain::fuzz

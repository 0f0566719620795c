#include "strain/sync/modes.h"

#include <utility>

namespace strain::detail {

CarriedModes::CarriedModes() {
  for (const StreamChoice* choice = modes_.streams; choice; choice = choice->outer) {
    streams_.push_back(*choice);
  }
  StreamChoice** link = &modes_.streams;
  for (StreamChoice& copy : streams_) *std::exchange(link, &copy.outer) = &copy;
  std::fegetenv(&floats_);
}

ModesScope::ModesScope(const CarriedModes& carried) : own_(std::exchange(modes(), carried.modes_)) {
  std::fegetenv(&own_floats_);
  std::fesetenv(&carried.floats_);
}

ModesScope::~ModesScope() {
  modes() = own_;
  std::fesetenv(&own_floats_);
}

}  // namespace strain::detail

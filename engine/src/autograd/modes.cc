#include "strain/sync/modes.h"

#include <utility>

#include "strain/autograd/autograd.h"

namespace strain {

using detail::modes;

bool is_grad_enabled() { return modes().grad_enabled; }
NoGrad::NoGrad() : was_enabled_(std::exchange(modes().grad_enabled, false)) {}
NoGrad::~NoGrad() { modes().grad_enabled = was_enabled_; }

DetectAnomaly::DetectAnomaly() : was_enabled_(std::exchange(modes().detecting, true)) {}
DetectAnomaly::~DetectAnomaly() { modes().detecting = was_enabled_; }

}  // namespace strain

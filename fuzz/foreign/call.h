#pragma once

#include <deque>
#include <functional>

#include "strain/fuzz/adapter.h"
#include "strain/fuzz/c_adapter.h"

namespace strain::fuzz {

/// A Call as the C interface takes it. It borrows `call`, and owns all else that `get` points to.
class ForeignCall {
 public:
  /// `number_of` is asked for each operand in turn, and then for any `out`. With a `dialect`, the
  /// attributes have their source text.
  ForeignCall(const Call& call, const std::function<StrainHandle(const Handle&)>& number_of,
              std::optional<Dialect> dialect = std::nullopt);
  ForeignCall(const ForeignCall&) = delete;
  ForeignCall& operator=(const ForeignCall&) = delete;

  const StrainCall& get() const { return call_; }

 private:
  const char* keep(std::string_view text) { return texts_.emplace_back(text).c_str(); }

  std::deque<std::string> texts_;
  std::deque<Ints> lists_;
  std::vector<StrainHandle> operands_;
  std::vector<StrainAttribute> attributes_;
  std::vector<StrainTensor> expected_;
  StrainCall call_;
};

/// The dtype's name, which lasts for ever.
const char* c_name_of(DType dtype);
/// It borrows `layout`, and has no storage.
StrainTensor c_tensor_of(const Layout& layout);

}  // namespace strain::fuzz

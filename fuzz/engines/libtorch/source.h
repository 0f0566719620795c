#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "fuzz/engines/libtorch/overloads.h"

namespace strain::fuzz::libtorch {

/// The text of a TorchScript function, as it grows. Its tensors are numbered from 0.
class Source {
 public:
  static constexpr const char* kFunction = "program";
  using NumberOf = std::function<std::size_t(const Handle&)>;

  /// Adds a parameter, and gives its number.
  std::size_t add_input();
  /// Adds a statement, and gives the numbers of its `results` tensors.
  std::vector<std::size_t> add_call(const Invocation& invocation, std::size_t results,
                                    const NumberOf& number_of);
  /// The whole function. It returns a tuple of `outputs`, or None if there are none.
  std::string returning(const std::vector<std::size_t>& outputs) const;

 private:
  std::size_t tensors_ = 0;
  std::vector<std::size_t> inputs_;
  std::string body_;
};

}  // namespace strain::fuzz::libtorch

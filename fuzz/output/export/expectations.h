#pragma once

// The functions with which a reproducer compares and fails. Each of these defines the one that it
// calls, with whatever that needs.

#include <string>
#include <vector>

#include "fuzz/output/export/code.h"

namespace strain::fuzz::exporting {

class Expectations {
 public:
  Expectations(Code& code, bool is_gtest) : code_(code), is_gtest_(is_gtest) {}

  // These write a statement. `what` is text, and the other arguments are expressions.

  /// Says "expected `what`, got" and the string `got`.
  void fail(std::string_view what, std::string_view got);
  /// NaN equals NaN.
  void equal(std::string_view what, std::string_view got, std::string_view wanted);
  void between(std::string_view what, std::string_view got, std::string_view low,
               std::string_view high);
  /// The indices `got` are distinct, and pick the same values from `items` as `wanted` do.
  void picks(std::string_view what, std::string_view items, std::string_view got,
             std::string_view wanted, bool in_any_order);

  // These give a vector, from a vector.

  std::string at(std::string_view values, std::string_view indices);
  std::string stepping(std::string_view values, long first, long step, long count);
  std::string sorted(std::string_view values);
  std::string sign_bits(std::string_view values);

 private:
  void define_fail();
  void define_equal();
  void define(std::string_view cpp, std::string_view python,
              const std::vector<std::string_view>& headers = {});

  Code& code_;
  bool is_gtest_;
};

}  // namespace strain::fuzz::exporting

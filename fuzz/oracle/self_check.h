#pragma once

// What can still be said of elements that the model has no bound for: the engine must write them,
// give them again, and not differ grossly from itself. docs/oracle.md says what is gross.

#include <optional>

#include "fuzz/oracle/arena.h"
#include "fuzz/oracle/compare.h"
#include "fuzz/oracle/engine_side.h"

namespace strain::fuzz {

/// For one line that the engine has run. It borrows its arguments. Its checks throw a Finding.
class SelfCheck {
 public:
  /// Before the model takes in what the line wrote. `threads` is the engine's present count.
  SelfCheck(EngineSide& engine, const Line& line, const Plan& plan, const Contract& contract,
            int threads);

  /// For a line with a formula, which gave `bounds`. `result` has its shadow.
  void check_undecided(const Numbers& bounds, const Tensor& result);
  /// For an unspecified line: all that Plan::settled says of it, and then the same.
  void check_unspecified();

 private:
  /// Another way to ask the engine for the same result.
  enum class Variant : std::uint8_t { contiguous, one_thread, wider };

  void repeat(const Numbers& bounds, const Tensor& result);
  void compare_with_ideal(const Numbers& bounds, const Tensor& result);
  void compare_with_variants(const Tensor& result);
  /// Empty if the engine lacks that way, or it is no other than the line's own.
  std::optional<Tensor> run(Variant variant);
  /// Makes `call`, with `buffers` for its first operands, or for its `out=` if it has one.
  std::optional<Failure> run(Call call, const std::vector<Buffer>& buffers,
                             std::optional<Tensor>& result);
  Buffer buffer_of(const Numbers& elements, const Layout& layout);
  [[noreturn]] void fail(const Tensor& result, const Mismatch& mismatch, Variant variant,
                         const Tensor& other) const;

  EngineSide& engine_;
  const Line& line_;
  const Plan& plan_;
  const Contract& contract_;
  int threads_;
  /// As they were before the line. Empty if they are too many to keep.
  std::vector<Numbers> operands_;
  Arena arena_;
};

}  // namespace strain::fuzz

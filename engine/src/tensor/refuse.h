#pragma once

// Errors in the name of the op that the user called, however deep inside it they arise.

#include <initializer_list>
#include <string_view>
#include <vector>

#include "strain/sync/state.h"
#include "strain/tensor/tensor.h"

namespace strain::detail {

struct RunningOp {
  const Origin* origin = nullptr;
};

/// The op running on this thread, or null outside any.
inline const Origin* running_op() { return thread_state<RunningOp>().origin; }

/// Makes `origin`, which must outlive the scope, the running op.
class OpScope {
 public:
  explicit OpScope(const Origin* origin) : outer_(std::exchange(running_, origin)) {}
  ~OpScope() { running_ = outer_; }
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;

 private:
  const Origin*& running_ = thread_state<RunningOp>().origin;
  const Origin* outer_;
};

/// The running op. There must be one.
inline const Origin& current_op() { return *running_op(); }

/// The running op's call site, followed by `details`.
std::vector<Detail> with_site(std::initializer_list<Detail> details);

template <class E>
[[noreturn]] void refuse(std::string_view reason, std::initializer_list<Detail> details = {}) {
  throw E(current_op().name(), reason, with_site(details));
}

/// Throws ValueError for a tensor that is read-only.
void require_writable(const Tensor& tensor);

/// Throws the DTypeError or ShapeError with which `use` refuses an opaque tensor.
[[noreturn]] void refuse_opaque(const Tensor& tensor, const Origin& use);

/// Whether its rank depends on which sizes happened to be 1.
inline bool was_squeezed(const Tensor& tensor) {
  const char* const op = tensor.rank_origin().op;
  return op[0] == 's' && op[1] == 'q' && std::string_view(op) == "squeeze";
}

/// A line that describes an operand, and says which op gave it its rank.
Detail about(const char* label, const Tensor& tensor);

/// "(1,5)".
std::string strides_text(const Dims& strides);

/// `dim` as a position in [0, rank), where a negative one counts from the end. A 0-dim tensor takes
/// 0 and -1. With `inserting`, the position is one in the tensor with a dim added.
std::size_t wrap_dim(const Tensor& tensor, std::int64_t dim, bool inserting = false);

/// As `wrap_dim`, but a 0-dim tensor is refused.
std::size_t existing_dim(const Tensor& tensor, std::int64_t dim);

}  // namespace strain::detail

#pragma once

#include <functional>

#include "fuzz/generator/builder.h"
#include "fuzz/ops/draft.h"

namespace strain::fuzz {

/// How the engine gets some of a line's new tensors. See huge.h.
enum class Reach : std::uint8_t { near, gap, lead };

/// What a line should be like, besides its op.
struct Wish {
  bool is_broken = false;
  /// It writes to this tensor in place.
  std::string target = {};
  /// The target is instead its first operand and its `out=`.
  bool is_through_out = false;
  /// It reads this tensor.
  std::string source = {};
  bool is_plain = false;
  Reach reach = Reach::near;
};

/// Adds a line of `op` to the builder, if one of a few drafts will do.
bool propose(Builder& builder, const Op& op, const Wish& wish = {});

/// One line as its op drafts it. Operands are taken from the builder's tensors, or declared there
/// as they are needed. Unless the line is submitted and taken, those declarations are taken back.
class Proposal final : public Draft {
 public:
  /// Thrown where an operand cannot be had within the program's budget.
  struct Abandoned {};

  Proposal(Builder& builder, const Op& op, Wish wish = {});
  ~Proposal() override;
  Proposal(const Proposal&) = delete;
  Proposal& operator=(const Proposal&) = delete;

  /// Has the op draft its operands and attributes, and picks a form. False if that is not legal.
  bool draft();
  /// Changes one thing about the drafted line, in the hope of making it illegal.
  void spoil();
  /// For a legal draft, as it was drafted.
  bool submit() { return taken_ = builder_.add(std::move(line_), plan_.value()) != nullptr; }
  bool submit_broken() { return taken_ = builder_.add_broken(line_); }

  Random& random() override { return builder_.random(); }
  void set(std::string_view key, Value value) override { line_.set(key, std::move(value)); }
  const Tensor& any(int min_rank, int max_rank) override;
  const Tensor& shaped(const Shape& shape, DType dtype) override;
  const Tensor& divisor(const Shape& shape, DType dtype) override;
  const Tensor& index(const Shape& shape, std::int64_t bound) override;
  const Tensor& distinct_index(const Shape& shape, std::int64_t bound, std::int64_t dim) override;
  const Tensor& filled(const Shape& shape, DType dtype, std::string_view fill) override;
  const Tensor& listed(const Shape& shape, DType dtype, const Ints& values) override;
  void differentiable() override;
  const Tensor& operand(std::size_t index) const override;
  std::size_t operands() const override { return line_.operands.size(); }
  std::optional<Plan> plan_as(const Op& op) const override;
  void abandon() override { throw Abandoned(); }
  DType dtype() override;
  DType any_dtype() override { return builder_.vocabulary().draw_dtype(random()); }
  std::int64_t size() override { return builder_.theme().size(random()); }
  Scalar scalar(DType dtype) override;

 private:
  bool takes(DType dtype) const;
  /// Whether a new tensor is to require grad.
  bool draws_leaf(DType dtype);
  /// The wish's source, if the line does not read it yet; or null.
  const Tensor* unread_source() const;
  /// The name of one of the builder's tensors that `fits`, or empty. From the latest back, each has
  /// the chance `recency` in a hundred.
  std::string existing(const std::function<bool(const Tensor&)>& fits, int recency = 50);
  /// A `tensor` line with a drawn layout, and no data.
  Instruction declaration(const Shape& shape, DType dtype, bool may_overlap);
  std::string declare(Instruction tensor);
  /// Makes its last element lie just past what 31 or 32 bits can count.
  void stretch(Instruction& tensor);
  /// A new tensor with drawn data: of `fill`, if that is not empty.
  std::string fresh(const Shape& shape, DType dtype, std::string_view fill = {});
  /// The same, passed through some op of one operand, so that it lies in memory that the engine
  /// owns.
  std::string computed(const Shape& shape, DType dtype);
  /// A new view into the storage of one of the operands; or empty.
  std::string alias(const Shape& shape, DType dtype);
  /// A new tensor like the result, of which one operand has become a part; or empty.
  std::string surrounding(const Result& result);
  /// Makes an operand from the `first` on, if one is like `like`, a part of a new tensor, and gives
  /// another part that starts a little before or after it; or empty.
  std::string shifted(const Result& like, std::size_t first);
  std::string part_of(const std::string& whole, std::int64_t dim, std::int64_t start,
                      std::int64_t length);
  std::string destination(const Result& result);
  const Tensor& use(const std::string& name);

  void spoil_attribute();
  void approach_legal(std::int64_t& spoiled, std::int64_t legal);
  void spoil_operand();
  void spoil_data(const Plan& plan);
  void spoil_destination(const Plan& plan);

  Builder& builder_;
  const Op& op_;
  Wish wish_;
  Instruction line_;
  /// What the model made of the draft.
  std::optional<Plan> plan_;
  std::size_t start_;
  bool taken_ = false;
};

}  // namespace strain::fuzz

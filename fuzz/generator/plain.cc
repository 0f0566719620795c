#include "fuzz/generator/plain.h"

#include <algorithm>

#include "fuzz/generator/proposal.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

constexpr int kTries = 400;

bool is_ordinary(const Scalar& scalar) { return std::fabs(real_of(scalar)) <= 100; }

bool is_ordinary(const Attribute& attribute) {
  if (const auto* list = std::get_if<List>(&attribute.value))
    return std::ranges::all_of(*list, [](const Scalar& item) { return is_ordinary(item); });
  if (const auto* real = std::get_if<double>(&attribute.value)) return is_ordinary(*real);
  const auto* integer = std::get_if<std::int64_t>(&attribute.value);
  return integer == nullptr || is_ordinary(*integer);
}

bool is_plain(const Builder& builder, const PlainWish& wish) {
  const Instruction& last = builder.program().back();
  const auto is_tensor = [](const Instruction& line) { return role_of(line) == Role::create; };
  const bool has_attribute =
      wish.attribute.empty() ||
      std::ranges::count(last.attributes, wish.attribute, &Attribute::key) > 0;
  if (form_of(last) != wish.form || !has_attribute || last.comment == kMayBeRefused ||
      !std::all_of(builder.program().begin(), builder.program().end() - 1, is_tensor) ||
      !std::ranges::all_of(last.attributes,
                           [](const Attribute& each) { return is_ordinary(each); })) {
    return false;
  }
  return std::ranges::all_of(builder.scope().tensors(), [&](const auto& named) {
    const Tensor& tensor = named.second;
    const bool is_index_or_mask = tensor.dtype == DType::i64 || tensor.dtype == DType::boolean;
    return tensor.count() > 0 &&
           (!tensor.is_declared ||
            (tensor.rank() > 0 && (tensor.dtype == wish.dtype || is_index_or_mask)));
  });
}

bool add_gradients(Builder& builder) {
  if (!builder.awaits_backward()) return false;
  Proposal backward(builder, statement_for(Role::backward));
  if (!backward.draft() || !backward.submit()) return false;
  builder.add_gradients();
  return true;
}

}  // namespace

std::optional<Program> plain_program(const Vocabulary& vocabulary, const PlainWish& wish,
                                     Random& random) {
  const Theme theme{wish.dtype, Scale::plain, wish.gradients, 0};
  for (int attempt = 0; attempt < kTries; ++attempt) {
    Builder builder(vocabulary, theme, random);
    try {
      Proposal proposal(builder, wish.op);
      if (!proposal.draft()) continue;
      if (wish.is_broken) proposal.spoil();
      if (!(wish.is_broken ? proposal.submit_broken() : proposal.submit())) continue;
      if (is_plain(builder, wish) && (!wish.gradients || add_gradients(builder)))
        return builder.program();
    } catch (const Proposal::Abandoned&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace strain::fuzz

#include "fuzz/oracle/results.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/huge.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz {
namespace {

/// Whether the model can list the layout's positions.
bool is_sane(const Layout& layout, bool may_run_backward = false) {
  if (layout.strides.size() != layout.shape.size()) return false;
  if (count(layout.shape) == 0) return true;
  Wide first = layout.offset;
  Wide last = layout.offset;
  for (std::size_t dim = 0; dim < layout.shape.size(); ++dim) {
    const Wide span = Wide{layout.shape[dim] - 1} * layout.strides[dim];
    if (span < 0 && !may_run_backward) return false;
    (span < 0 ? first : last) += span;
  }
  return first >= 0 && last < kMaxElements;
}

Positions positions_of(const Layout& layout) {
  return strided_positions(layout.shape, layout.strides, layout.offset);
}

bool shows(const Description& given, const Storage& storage, const Positions& positions) {
  return positions.empty() || (given.storage == storage.live && is_sane(given.layout, true) &&
                               positions_of(given.layout) == positions);
}

/// Holds one of the engine's tensors against the result that is meant.
struct Checker {
  void check(bool holds, Kind kind, std::string_view what, std::string_view wanted = "") const {
    if (holds) return;
    Finding finding = word(kind, what);
    finding.details.push_back({"expected", fmt::format("{} {}{}", name_of(meant.dtype),
                                                       print_ints(meant.shape), wanted)});
    finding.details.push_back({"got", describe(layout)});
    throw std::move(finding);
  }

  void check_form(bool may_run_backward) const {
    check(layout.shape == meant.shape, Kind::wrong_shape, "wrong shape");
    check(layout.dtype == meant.dtype, Kind::wrong_dtype, "wrong dtype");
    check(is_sane(layout, may_run_backward), Kind::wrong_layout, "strides that fit no storage");
  }

  void check_contiguity(const Plan& plan) const {
    check(!plan.result_is_contiguous || is_contiguous(positions_of(layout)), Kind::wrong_layout,
          "the result is not contiguous", ", contiguous");
  }

  const Layout& layout;
  const Result& meant;
  Wording word;
};

Wording wording_at(const Line& line, const Plan& plan) {
  return [&](Kind kind, std::string_view what) { return finding_at(line, plan, kind, what); };
}

}  // namespace

std::string describe(const Layout& layout) {
  return fmt::format("{} {}, strides {}, offset {}", name_of(layout.dtype),
                     print_ints(layout.shape), print_ints(layout.strides, '(', ')'), layout.offset);
}

bool is_unmoved(const Tensor& tensor, const Description& given) {
  return given.layout.dtype == tensor.dtype && given.layout.shape == tensor.shape &&
         shows(given, *tensor.storage, tensor.positions);
}

Tensor adopt_result(const Scope& scope, const StorageIndex& storages, const Line& line,
                    const Plan& plan, std::size_t index, const Description& given) {
  const Result& result = plan.results[index];
  const Checker checker{given.layout, result, wording_at(line, plan)};
  checker.check_form(plan.aliasing != Aliasing::fresh);

  const bool is_view =
      plan.aliasing != Aliasing::fresh && shows(given, *line[0].storage, result.positions);
  if (!is_view) checker.check_form(false);
  checker.check(is_view || plan.aliasing != Aliasing::view, Kind::wrong_alias,
                "the view shows other elements",
                result.positions.empty()
                    ? ""
                    : ", a view from position " + std::to_string(result.positions[0]));
  checker.check_contiguity(plan);
  Tensor tensor = is_view ? Scope::view_result(line, plan, index)
                          : Scope::fresh_result(line, plan, given.layout);
  tensor.strides = given.layout.strides;
  if (is_view) return tensor;

  const auto shares = [&](const auto& named) {
    return named.second.count() > 0 && named.second.storage->live == given.storage;
  };
  // An empty view may be all that is left of that storage, and need not keep its memory.
  checker.check(tensor.count() == 0 || storages.at(given.storage) == nullptr ||
                    std::ranges::none_of(scope.tensors(), shares),
                Kind::wrong_alias, "the result shares its storage with another tensor",
                ", in new storage");
  return tensor;
}

Tensor copy_of(const Description& given, const Result& meant, const Wording& word) {
  Checker{given.layout, meant, word}.check_form(true);
  Tensor copy = new_tensor(meant.dtype, meant.shape, contiguous_strides(meant.shape), 0);
  attach_copy(copy, given.storage, positions_of(given.layout));
  return copy;
}

void check_form(const Line& line, const Plan& plan, const Layout& given, const Result& meant) {
  Checker{given, meant, wording_at(line, plan)}.check_form(true);
}

std::optional<Tensor> copy_unjudged(const Description& given) {
  const Layout& layout = given.layout;
  const auto is_size = [](std::int64_t size) { return size >= 0 && size <= kMaxElements; };
  if (std::ssize(layout.shape) > kMaxRank || !std::ranges::all_of(layout.shape, is_size) ||
      wide_count(layout.shape) > kMaxElements || !is_sane(layout, true) ||
      (given.storage == nullptr && count(layout.shape) > 0)) {
    return std::nullopt;
  }
  // The strides of a contiguous copy could overflow beside a size of zero.
  const Ints strides =
      count(layout.shape) == 0 ? Ints(layout.shape.size()) : contiguous_strides(layout.shape);
  Tensor copy = new_tensor(layout.dtype, layout.shape, strides, 0);
  attach_copy(copy, given.storage, positions_of(layout));
  copy.strides = layout.strides;
  return copy;
}

Description last_rows(Description given, const Plan& plan) {
  Layout& layout = given.layout;
  if (plan.lead == 0 || layout.shape.empty() || layout.strides.empty() ||
      layout.shape[0] < plan.lead)
    return given;
  layout = without_lead(layout, plan.lead);
  given.storage = static_cast<const std::byte*>(given.storage) +
                  std::exchange(layout.offset, 0) * format_of(layout.dtype).bytes;
  return given;
}

Tensor adopt_value(const StorageIndex& storages, const Line& line, const Plan& plan,
                   std::size_t index, const Description& given) {
  const Result& result = plan.results[index];
  const Checker checker{given.layout, result, wording_at(line, plan)};
  checker.check_form(true);
  checker.check_contiguity(plan);
  Tensor tensor = Scope::fresh_result(
      line, plan, {result.dtype, result.shape, contiguous_strides(result.shape)});
  attach_copy(tensor, given.storage, positions_of(given.layout));
  // A declared tensor that a value shares must not be written from here on.
  if (const std::shared_ptr<Storage> shared = storages.at(given.storage)) shared->frozen = true;
  if (plan.aliasing == Aliasing::view) {
    Tensor view = Scope::view_result(line, plan, index);
    const Comparison comparison =
        compare(read_shadow(view), result.dtype, tensor, tensor.storage->live, true);
    if (comparison.mismatch)
      throw wrong_elements(line, plan, index, tensor, *comparison.mismatch, {});
    // The engine may free the operand's memory while the model's view of it lives on.
    Storage& storage = *view.storage;
    if (!storage.size_is_known) storage.live = storage.shadow.data();
    tensor = std::move(view);
  }
  tensor.strides = given.layout.strides;
  return tensor;
}

}  // namespace strain::fuzz

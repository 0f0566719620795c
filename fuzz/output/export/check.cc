#include "fuzz/output/export/check.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/oracle/whole.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

/// A tensor of up to this many elements is checked whole, and a larger one where it was wrong.
constexpr std::int64_t kSmall = 16;
constexpr std::size_t kMostWrong = 6;
constexpr std::int64_t kMarginBytes = 64;

Real parse(const std::string& text, DType dtype) {
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  if (!is_floating(dtype)) return static_cast<Real>(std::stoll(text));
  return dtype == DType::f64 ? std::strtod(text.c_str(), nullptr)
                             : std::strtof(text.c_str(), nullptr);
}

Ints indices_of(const std::vector<Witness::Element>& elements) {
  Ints indices;
  for (const Witness::Element& element : elements) indices.push_back(element.index);
  return indices;
}

/// "y", or "y at [0,3] [1,2]".
std::string label_of(const Variable& tensor, const Ints& indices) {
  if (std::ssize(indices) == tensor.count()) return tensor.id;
  std::string label = tensor.id + " at";
  for (std::size_t k = 0; k < std::min(indices.size(), kMostWrong); ++k)
    label += " " + print_ints(index_at(indices[k], tensor.shape));
  return indices.size() > kMostWrong ? label + " ..." : label;
}

bool has_flag(const Step& step, std::string_view key, bool value) {
  return step.args().has(key) && step.args().flag(key) == value;
}

}  // namespace

void Check::remember() {
  const Step& last = script_.steps.back();
  const bool is_stray = finding_.kind == Kind::stray_write;
  if (!is_stray && (finding_.kind != Kind::wrong_layout || !last.destination || script_.is_whole()))
    return;
  const std::string now = is_stray ? stray_place() : place_of(*last.destination);
  before_ = code_.fresh("as_before");
  code_.declare(before_, now, "const auto");
}

void Check::results() {
  if (finding_.kind == Kind::stray_write) return;
  if (script_.repeated && script_.witness) {
    return expect_.equal(script_.witness->id + ", computed again",
                         writer_.elements(*script_.repeated), writer_.elements(*script_.witness));
  }
  if (finding_.witness && script_.witness) return values(*script_.witness, *finding_.witness);
  if (finding_.kind == Kind::wrong_shape) return shapes();
  if (finding_.kind == Kind::wrong_dtype) return dtypes();
  if (finding_.kind == Kind::wrong_layout) return layout();
  if (finding_.kind == Kind::wrong_alias) return aliasing();
  if (is_of_elements(finding_.kind) || finding_.witness)
    throw Unsupported("the finding does not say which elements are wrong");
}

void Check::memory() {
  if (finding_.kind != Kind::stray_write) return;
  const std::string now = stray_place();
  const std::int64_t position = finding_.witness.value().elements.at(0).position;
  const std::string& id = script_.witness.value().id;
  expect_.equal(position < 0 ? "the memory before " + id
                             : fmt::format("position {} in the storage of {}", position, id),
                now, before_);
}

std::string Check::stray_place() {
  if (!script_.witness || !finding_.witness)
    throw Unsupported("the finding does not say what was overwritten");
  const std::int64_t position = finding_.witness->elements.at(0).position;
  const std::int64_t margin = kMarginBytes / format_of(script_.witness->dtype).bytes;
  return position < 0 ? writer_.stored(*script_.witness, -margin, margin)
                      : writer_.stored(*script_.witness, position, 1);
}

void Check::values(const Variable& tensor, const Witness& witness) {
  if (values_with_ties(tensor, witness)) return;
  Elements chosen;
  Elements wrong_signs;
  for (const Witness::Element& element : witness.elements) {
    const bool is_small = tensor.count() <= kSmall;
    if (element.low.empty() || (!is_small && (!element.is_wrong || chosen.size() == kMostWrong)))
      continue;
    chosen.push_back(element);
    if (element.is_wrong && parse(element.got, tensor.dtype) == parse(element.low, tensor.dtype))
      wrong_signs.push_back(element);
  }
  const std::string all = writer_.elements(tensor);
  const auto read = [&](const Elements& some) {
    return std::ssize(some) == tensor.count() ? all
                                              : expect_.at(all, literal(indices_of(some), code_));
  };
  const std::string label = label_of(tensor, indices_of(chosen));
  const std::string low = list(chosen, &Witness::Element::low, tensor.dtype);
  const std::string high = list(chosen, &Witness::Element::high, tensor.dtype);
  low == high ? expect_.equal(label, read(chosen), low)
              : expect_.between(label, read(chosen), low, high);
  if (wrong_signs.empty()) return;
  Ints bits;
  for (const Witness::Element& element : wrong_signs)
    bits.push_back(element.low.starts_with('-') ? 1 : 0);
  expect_.equal("the sign bit of " + label_of(tensor, indices_of(wrong_signs)),
                expect_.sign_bits(read(wrong_signs)), literal(bits, code_));
}

// Where ties or `sorted=false` leave the engine a choice, this checks the lane of the first wrong
// element, and allows each choice.
bool Check::values_with_ties(const Variable& tensor, const Witness& witness) {
  const Step& step = script_.steps.back();
  const auto is_it = [&](const Variable& each) { return each.id == tensor.id; };
  const bool is_its_result =
      step.destination ? is_it(*step.destination) : std::ranges::any_of(step.results, is_it);
  const bool picks_several = step.op->max_results > 1 && !step.args().has("keepdim");
  const bool is_fixed =
      picks_several ? has_flag(step, "stable", true)
                    : script_.engine.contract_of(step.op->name, step.compute).picks_first_of_ties;
  // A running extreme picks one element many times.
  const bool is_scan =
      picks_several && !step.args().has("descending") && !step.args().has("largest");
  if (!step.op->picks || !is_its_result || is_fixed || is_scan) return false;
  const bool is_indices = step.destination || is_it(step.results.back());
  const bool in_any_order = has_flag(step, "sorted", false);
  const auto is_released = [&](const Variable& each) { return each.id == step[0].id; };
  if (is_indices ? std::ranges::any_of(script_.released, is_released) : !in_any_order) return false;

  const Ints dims = step.args().ints("dim");
  std::vector<bool> along = dim_set(dims, step[0].rank());
  if (dims.empty()) along.flip();
  const Lanes items(step[0].shape, along);
  const Lanes picks = picks_several
                          ? Lanes(tensor.shape, along)
                          : Lanes(tensor.shape, std::vector<bool>(tensor.shape.size() + 1));
  std::vector<std::int64_t> lane_at(tensor.count());
  for (std::int64_t lane = 0; lane < picks.count(); ++lane) {
    for (std::int64_t k = 0; k < picks.length(); ++k) lane_at[picks.at(lane, k)] = lane;
  }
  const std::int64_t lane =
      lane_at[std::ranges::find(witness.elements, true, &Witness::Element::is_wrong)->index];
  Elements chosen;
  for (const Witness::Element& element : witness.elements) {
    if (lane_at[element.index] == lane && !element.low.empty()) chosen.push_back(element);
  }

  const Ints indices = indices_of(chosen);
  std::string got = writer_.elements(tensor);
  if (std::ssize(chosen) != tensor.count()) got = expect_.at(got, literal(indices, code_));
  const std::string wanted = list(chosen, &Witness::Element::low, tensor.dtype);
  if (!is_indices) {
    const std::string typed =
        code_.is_python() ? "" : fmt::format("std::vector<{}>", reading_of(tensor.dtype));
    expect_.equal(label_of(tensor, indices) + ", sorted", expect_.sorted(got),
                  expect_.sorted(typed + wanted));
    return true;
  }
  std::string source = writer_.elements(step[0]);
  if (items.count() > 1) {
    const std::int64_t stride = items.length() > 1 ? items.at(0, 1) - items.at(0, 0) : 1;
    source = expect_.stepping(source, items.at(lane, 0), stride, items.length());
  }
  expect_.picks("the values picked by " + label_of(tensor, indices), source, got, wanted,
                in_any_order);
  return true;
}

void Check::shapes() {
  if (finding_.what == kWrongResultCount) {
    return expect_.equal("the number of results", ints(writer_.result_count()),
                         literal(Ints{std::ssize(script_.steps.back().meant)}, code_));
  }
  for (const Variable& tensor : subjects()) {
    expect_.equal("the shape of " + tensor.id, writer_.shape(tensor), literal(tensor.shape, code_));
  }
}

void Check::dtypes() {
  for (const Variable& tensor : subjects()) {
    const std::string got = writer_.dtype_name(tensor);
    const std::string wanted = writer_.name_for(tensor.dtype);
    code_.open(code_.is_python() ? fmt::format("if {} != {}", got, quoted(wanted))
                                 : fmt::format("if (std::string({}) != {})", got, quoted(wanted)));
    expect_.fail(fmt::format("{} to be {}", tensor.id, wanted), got);
    code_.close();
  }
}

void Check::layout() {
  if (!before_.empty()) {
    const Variable& tensor = script_.steps.back().destination.value();
    expect_.equal("the shape of " + tensor.id, writer_.shape(tensor), literal(tensor.shape, code_));
    if (tensor.count() == 0) return;
    long_strides(tensor, tensor.strides);
    return expect_.equal("the address of " + tensor.id, place_of(tensor), before_);
  }
  for (const Variable& tensor : subjects()) {
    if (script_.plan.result_is_contiguous) {
      long_strides(tensor, contiguous_strides(tensor.shape));
    } else {
      expect_.between("the strides of " + tensor.id, writer_.strides(tensor),
                      literal(Ints(tensor.rank(), 0), code_),
                      literal(Ints(tensor.rank(), INT32_MAX), code_));
    }
  }
}

void Check::aliasing() {
  if (script_.partner) {
    return finding_.what == kViewIsCopy ? is_view(script_.witness.value(), *script_.partner)
                                        : is_apart(script_.witness.value(), *script_.partner);
  }
  const Step& step = script_.steps.back();
  for (const Variable& tensor : step.results) {
    if (tensor.count() == 0) continue;
    if (script_.plan.aliasing != Aliasing::fresh) {
      long_strides(tensor, tensor.strides);
      is_view(tensor, step[0]);
      continue;
    }
    for (const Variable& operand : step.operands) {
      if (operand.count() > 0) is_apart(tensor, operand);
    }
  }
}

void Check::is_view(const Variable& tensor, const Variable& base) {
  const std::int64_t bytes = format_of(tensor.dtype).bytes;
  expect_.equal(fmt::format("the bytes from {} to {}", base.id, tensor.id),
                ints(bytes_between(base, tensor)),
                literal(Ints{(tensor.offset - base.offset) * bytes}, code_));
}

void Check::is_apart(const Variable& tensor, const Variable& other) {
  const auto bytes_in = [](const Variable& each, std::int64_t elements) {
    return elements * format_of(each.dtype).bytes;
  };
  const std::string distance = code_.fresh("bytes_apart");
  code_.declare(distance, bytes_between(other, tensor), "const auto");
  const auto end = static_cast<std::int64_t>(extent(other.shape, other.strides, 0));
  const std::int64_t own_end = script_.partner ? bytes_in(tensor, tensor.count()) - 1 : 0;
  code_.open(fmt::format(
      fmt::runtime(code_.is_python() ? "if {0} <= {1} < {2}" : "if ({0} <= {1} && {1} < {2})"),
      -bytes_in(other, other.offset) - own_end, distance, bytes_in(other, end)));
  expect_.fail(tensor.id + " in memory of its own", quoted("that of " + other.id));
  code_.close();
}

// The stride of a dim of one element is never used, so it may be anything.
void Check::long_strides(const Variable& tensor, const Ints& wanted) {
  Ints dims;
  Ints strides;
  for (std::int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.shape[dim] < 2) continue;
    dims.push_back(dim);
    strides.push_back(wanted[dim]);
  }
  if (dims.empty()) return;
  const std::string all = writer_.strides(tensor);
  expect_.equal("the strides of " + tensor.id,
                std::ssize(dims) == tensor.rank() ? all : expect_.at(all, literal(dims, code_)),
                literal(strides, code_));
}

std::vector<Variable> Check::subjects() const {
  std::vector<Variable> tensors =
      script_.witness ? std::vector{*script_.witness} : script_.steps.back().results;
  if (tensors.empty()) throw Unsupported("the finding is of no tensor that the program makes");
  return tensors;
}

std::string Check::place_of(const Variable& tensor) { return ints(writer_.address(tensor)); }

std::string Check::bytes_between(const Variable& from, const Variable& to) {
  const std::string start = writer_.address(from);
  const std::string end = writer_.address(to);
  if (code_.is_python()) return fmt::format("{} - {}", end, start);
  code_.include("<cstdint>");
  return fmt::format("intptr_t({}) - intptr_t({})", end, start);
}

std::string Check::ints(std::string_view one_value) const {
  if (code_.is_python()) return fmt::format("[{}]", one_value);
  code_.include("<cstdint>");
  return fmt::format("std::vector<int64_t>{{int64_t({})}}", one_value);
}

std::string Check::list(const Elements& elements, std::string Witness::Element::* end,
                        DType dtype) {
  std::vector<std::string> items;
  for (const Witness::Element& element : elements)
    items.push_back(literal(parse(element.*end, dtype), dtype, code_));
  return fmt::format(fmt::runtime(code_.is_python() ? "[{}]" : "{{{}}}"), joined(items, ", "));
}

}  // namespace strain::fuzz::exporting

// The pass over strides and offsets.

#include <algorithm>
#include <tuple>

#include "fuzz/ops/huge.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/search.h"

namespace strain::fuzz {
namespace {

/// Overlap is the least plain, then much memory, and then many unusual strides.
std::tuple<bool, Wide, int> oddness(const Shape& shape, const Ints& strides) {
  const Ints usual = contiguous_strides(shape);
  int unusual = 0;
  Wide size = extent(shape, strides, 0);
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    unusual += strides[dim] != usual[dim] ? 1 : 0;
    if (shape[dim] <= 1 && strides[dim] != usual[dim]) size += strides[dim];
  }
  return {repeats(strided_positions(shape, strides, 0)), size, unusual};
}

std::vector<Ints> other_strides(const Layout& layout) {
  const Ints usual = contiguous_strides(layout.shape);
  const Ints packed = packed_strides(layout);
  std::vector<Ints> choices = {usual, packed};
  for (std::size_t dim = 0; dim < usual.size(); ++dim) {
    for (const Ints& dense : {usual, packed}) {
      // One gap, after each step along `dim`.
      choices.push_back(dense);
      for (std::int64_t& stride : choices.back()) stride *= stride >= dense[dim] ? 2 : 1;
    }
    const std::int64_t stride = layout.strides[dim];
    for (const std::int64_t other : {usual[dim], std::int64_t{1}, stride / 2, stride - 1}) {
      choices.push_back(layout.strides);
      choices.back()[dim] = std::max<std::int64_t>(other, 1);
    }
  }
  return choices;
}

bool keeps_layout(Search& search, std::size_t at, const Layout& layout) {
  return search.keeps(at, [&](Instruction& line) {
    // Where elements overlap, a list that was written out holds values that the tensor does not.
    const bool is_listed = given(line, "values") != nullptr;
    const Reals values = is_listed ? values_of(line) : Reals();
    set_layout(line, layout);
    if (is_listed) set_values(line, values);
  });
}

bool simplify_strides(Search& search, std::size_t at) {
  Layout layout = layout_of(search.program()[at]);
  const Ints usual = contiguous_strides(layout.shape);
  if (layout.strides == usual) return false;
  const auto present = oddness(layout.shape, layout.strides);
  for (const Ints& strides : other_strides(layout)) {
    layout.strides = strides;
    const bool is_plainer = strides == usual || oddness(layout.shape, strides) < present;
    if (is_plainer && keeps_layout(search, at, layout)) return true;
  }
  return false;
}

}  // namespace

void simplify_layouts(Search& search) {
  Program plain = search.program();
  for (Instruction& line : plain) {
    if (is_declaration(line)) line.erase("strides");
  }
  search.keeps(std::move(plain));
  for (std::size_t at = 0; at < search.program().size(); ++at) {
    if (!is_declaration(search.program()[at])) continue;
    for (const char* key : {"gap", "lead"}) {
      if (given(search.program()[at], key) != nullptr)
        search.keeps(at, [&](Instruction& line) { line.erase(key); });
    }
    if (given(search.program()[at], "gap") != nullptr) {
      // Any gap may do.
      const Layout near = huge_layout(layout_of(search.program()[at]), 1, 0);
      search.keeps(at, [&](Instruction& line) {
        line.erase("gap");
        line.set("strides", list_of(near.strides));
      });
    }
    Layout layout = layout_of(search.program()[at]);
    for (const std::int64_t offset : {std::int64_t{0}, std::min<std::int64_t>(layout.offset, 1)}) {
      layout.offset = offset;
      if (keeps_layout(search, at, layout)) break;
    }
    while (simplify_strides(search, at)) {
    }
  }
}

}  // namespace strain::fuzz

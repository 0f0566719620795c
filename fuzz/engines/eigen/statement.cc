// A job as a statement of a reproducer.

#include "fuzz/engines/eigen/statement.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "fuzz/engines/eigen/runner.h"
#include "fuzz/output/export/literals.h"

namespace strain::fuzz::eigen {

/// The parts of one Job in the element type and the layout of its kernel.
struct Parts {
  const Job& job;
  DType dtype;
  /// Every tensor is seen as a vector.
  bool is_flat;
  Variables& variables;
  exporting::Code& code;

  bool is_column_major() const {
    return format_of(dtype).bytes == 2 || format_of(dtype).bytes == 8;
  }
  std::int64_t axis(std::int64_t dim, std::int64_t rank = kRank) const {
    return is_column_major() ? rank - 1 - dim : dim;
  }
  Ints by_dim(Ints items) const {
    if (is_column_major()) std::reverse(items.begin(), items.end());
    return items;
  }

  std::string tensor(const Dense& dense, DType element) const {
    if (is_flat) return variables.tensor(dense, {element, {count(dense.shape)}});
    return variables.tensor(dense, {element, by_dim(dense.shape), !is_column_major()});
  }
  /// Of three operands, the first is a condition.
  std::string in(std::size_t index) const {
    return tensor(job.in[index], job.in.size() == 3 && index == 0 ? DType::boolean : dtype);
  }

  std::string array(const Ints& items) const {
    if (items.size() != kRank)
      return fmt::format("Eigen::array<Eigen::Index, {}>{}", items.size(), literal(items, code));
    code.define("using Dims = Eigen::array<Eigen::Index, 4>;");
    return "Dims" + literal(items, code);
  }
  std::string dims(const Ints& items) const { return array(by_dim(items)); }
  std::string list(std::size_t index) const { return dims(job.lists[index]); }
  std::string order(std::size_t index) const {
    Ints items = job.lists[index];
    for (std::int64_t& dim : items) dim = axis(dim);
    return dims(items);
  }
  std::string scalar(std::size_t index) const {
    return fmt::format("{}({})", type_of(dtype), literal(job.scalars[index], code));
  }
};

namespace spell {

std::string first_list(const Parts& parts) { return parts.list(0); }
std::string first_order(const Parts& parts) { return parts.order(0); }
std::string result_shape(const Parts& parts) { return parts.dims(parts.job.out.shape); }

std::string one_axis(const Parts& parts) {
  return parts.job.lists.empty() ? "" : std::to_string(parts.axis(parts.job.lists[0][0]));
}

std::string slice(const Parts& parts) { return parts.list(0) + ", " + result_shape(parts); }

std::string into_slice(const Parts& parts) {
  return parts.dims(Ints(kRank)) + ", " + parts.dims(parts.job.in[0].shape);
}

std::string strided_slice(const Parts& parts) {
  parts.code.define("using Sizes = Eigen::DSizes<Eigen::Index, 4>;");
  std::vector<std::string> lists;
  lists.reserve(parts.job.lists.size());
  for (const Ints& list : parts.job.lists)
    lists.push_back("Sizes" + literal(parts.by_dim(list), parts.code));
  return fmt::to_string(fmt::join(lists, ", "));
}

std::string chip(const Parts& parts) {
  return fmt::format("{}, {}", parts.job.lists[0][1], one_axis(parts));
}

std::string reverse(const Parts& parts) {
  const Ints flags = parts.by_dim(parts.job.lists[0]);
  return fmt::format("Eigen::array<bool, 4>{{{}, {}, {}, {}}}", flags[0] != 0, flags[1] != 0,
                     flags[2] != 0, flags[3] != 0);
}

std::string view(const Parts& parts) {
  const std::string strided =
      fmt::format(".slice({}, {}).stride({}).shuffle({})", parts.dims(Ints(kRank)), parts.list(0),
                  parts.list(1), parts.order(2));
  return parts.job.lists.size() == 3 ? strided : strided + ".broadcast(" + parts.list(3) + ')';
}

/// Declares the reduced dims, whose type `maximum` and `minimum` must be told.
std::string reduced(const Parts& parts) {
  const std::int64_t rank = std::ssize(parts.job.in[0].shape);
  const std::string name = parts.code.fresh("reduced_dims");
  if (rank < kRank) {
    parts.code.statement(fmt::format("Eigen::IndexList<Eigen::type2index<{}>> {}",
                                     parts.axis(rank == 1 ? 0 : 1, rank), name));
  } else {
    const Ints& dims = parts.job.lists[0];
    parts.code.statement(
        fmt::format("auto {} = {}", name, parts.array({parts.axis(dims[0]), parts.axis(dims[1])})));
  }
  return name;
}

/// With its dims reversed, a product is that of the factors in the other order.
std::string contract(const Parts& parts) {
  const std::size_t left = parts.is_column_major() ? 1 : 0;
  const Ints& dims = parts.job.lists[0];
  const std::string name = parts.code.fresh("contracted_dims");
  parts.code.statement(
      fmt::format("Eigen::array<Eigen::IndexPair<Eigen::Index>, 1> {} = {{{{{{{}, {}}}}}}}", name,
                  parts.axis(dims[left], 2), parts.axis(dims[1 - left], 2)));
  return fmt::format("{}.contract({}, {})", parts.in(left), parts.in(1 - left), name);
}

std::string convolve(const Parts& parts) {
  parts.code.define("using Padding = Eigen::array<std::pair<Eigen::Index, Eigen::Index>, 4>;");
  std::vector<std::string> pairs;
  for (const std::int64_t size : parts.by_dim(parts.job.lists[0]))
    pairs.push_back(literal(Ints{size, size}, parts.code));
  return fmt::format(".pad(Padding{{{{{}}}}}).convolve({}, {})", fmt::join(pairs, ", "),
                     parts.in(1), parts.dims({parts.axis(1), parts.axis(2), parts.axis(3)}));
}

std::string image_patches(const Parts& parts) {
  const Ints& shape = parts.job.out.shape;
  const std::vector<Ints>& lists = parts.job.lists;
  const Ints numbers = {shape[3], shape[2], lists[0][1], lists[0][0], lists[1][1], lists[1][0],
                        1,        1,        lists[2][1], lists[3][1], lists[2][0], lists[3][0]};
  return fmt::to_string(fmt::join(numbers, ", "));
}

}  // namespace spell

namespace {

DType mover_of(DType dtype) {
  const int bytes = format_of(dtype).bytes;
  return bytes == 1 ? DType::u8 : bytes == 2 ? DType::f16 : bytes == 4 ? DType::f32 : DType::f64;
}

std::string substituted(std::string_view text,
                        const std::map<std::string_view, std::string>& words) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string result;
  while (!text.empty()) {
    // Only a template needs this word.
    if (text.starts_with("template ")) text.remove_prefix(text.find(' ') + 1);
    const std::string_view word = text.substr(
        0, std::max<std::size_t>(std::ranges::find_if_not(text, is_letter) - text.begin(), 1));
    result += words.contains(word) ? words.at(word) : word;
    text.remove_prefix(word.size());
  }
  return result;
}

}  // namespace

void write(const Launch& launch, std::string_view device, Variables& variables,
           exporting::Code& code) {
  const Row& row = *launch.row;
  const Job& job = launch.job;
  const DType given = (job.in.empty() ? job.out : job.in.back()).dtype;
  const bool moves = (row.kind & Row::by_size) != 0;
  const Parts parts = {job, moves ? mover_of(given) : given, (row.kind & Row::flat) != 0, variables,
                       code};

  std::array<std::string, 3> in;
  for (std::size_t k = 0; k < job.in.size(); ++k) in[k] = parts.in(k);
  std::array<std::string, 2> scalars;
  for (std::size_t k = 0; k < job.scalars.size(); ++k) scalars[k] = parts.scalar(k);
  // A position among all elements has rank 0, even with `keepdim`.
  const bool is_scalar = row.arguments == spell::one_axis && job.lists.empty();
  const std::string out = parts.tensor(is_scalar ? reshaped(job.out, {}) : job.out,
                                       moves ? parts.dtype : job.out.dtype);
  const std::string dims = row.arguments != nullptr ? row.arguments(parts) : "";
  const std::string text = substituted(row.text, {{"x", in[0]},
                                                  {"y", in[1]},
                                                  {"z", in[2]},
                                                  {"out", out},
                                                  {"a", scalars[0]},
                                                  {"b", scalars[1]},
                                                  {"T", std::string(type_of(parts.dtype))},
                                                  {"dims", dims},
                                                  {"$", dims}});
  const bool is_into = (row.kind & Row::into) != 0;
  code.statement(
      fmt::format("{}.device({}) = {}", is_into ? text : out, device, is_into ? in[0] : text));
}

}  // namespace strain::fuzz::eigen

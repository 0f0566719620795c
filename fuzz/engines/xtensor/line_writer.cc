#include "fuzz/engines/xtensor/line_writer.h"

namespace strain::fuzz::xtensor {

std::int64_t LineWriter::axis(std::string_view key) const {
  return static_cast<std::int64_t>(axis_of(args().integer(key), step[0].rank()));
}

std::size_t LineWriter::result_axis() const {
  const std::int64_t rank = step.meant.empty() ? step[0].rank() : std::ssize(step.meant[0].shape);
  return axis_of(args().integer("dim"), rank);
}

std::string LineWriter::integer(std::int64_t value) const {
  return exporting::literal(Scalar(value), operands.code);
}

std::string LineWriter::number(std::string_view key) const {
  return fmt::format("{}({})", type_of(step.compute),
                     exporting::literal(args().scalar(key), operands.code));
}

std::string LineWriter::vector_of(std::string_view type, const char* hint,
                                  const Ints& items) const {
  std::string name = operands.code.fresh(hint);
  statement(
      fmt::format("const std::vector<{}> {} = {}", type, name, literal(items, operands.code)));
  return name;
}

Variable LineWriter::result() const {
  if (step.meant.empty()) return operands.temporary("some_result", step.compute, {});
  if (!step.destination) return step.results[0];
  return operands.temporary("temp_result", step.meant[0].dtype, step.meant[0].shape);
}

void LineWriter::finish(const Variable& result) const {
  if (step.destination) assign(*step.destination, result);
}

void LineWriter::assign(const Variable& destination, const Variable& source) const {
  const std::string target = operands.uniform_view(destination);
  statement(target + " = " + operands.uniform_view(operands.converted(source, destination.dtype)));
}

void LineWriter::evaluate(const std::string& value) const {
  const Variable array = result();
  operands.evaluate(array, value);
  finish(array);
}

void LineWriter::give_with_kept_dims(const std::string& value) const {
  const Variable array = result();
  operands.evaluate(array, value);
  if (args().flag("keepdim") && !step.meant.empty())
    statement(fmt::format("{}.reshape({})", array.id, operands.shape(array.shape)));
  finish(array);
}

void LineWriter::adopt(const std::string& value) const {
  const Variable array = result();
  operands.adopt(array, value);
  finish(array);
}

void LineWriter::deliver(const std::string& value, bool may_alias) const {
  if (!step.destination || step.destination->dtype != step.meant[0].dtype) return evaluate(value);
  const std::string target = operands.view(*step.destination);
  if (may_alias) return statement(target + " = " + value);
  operands.include("core/xnoalias.hpp");
  statement(fmt::format("xt::noalias({}) = {}", target, value));
}

Ints axes_of(Ints dims, std::int64_t rank) {
  for (std::int64_t& dim : dims) dim = static_cast<std::int64_t>(axis_of(dim, rank));
  return dims;
}

std::string slices(std::int64_t axis, const std::string& slice) {
  std::string text = "{";
  for (std::int64_t dim = 0; dim < axis; ++dim) text += "xt::all(), ";
  return text + slice + '}';
}

}  // namespace strain::fuzz::xtensor

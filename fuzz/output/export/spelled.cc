#include "fuzz/output/export/spelled.h"

#include <fmt/core.h>

#include "fuzz/output/export/python_head.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

using Words = std::map<std::string, std::string>;

std::string filled(std::string_view pattern, const Words& words) {
  const std::vector<std::string_view> pieces = split(pattern, '$');
  std::string text(pieces[0]);
  for (const std::string_view piece : std::span(pieces).subspan(1)) {
    const std::string word(piece.substr(0, piece.find_first_not_of("abcdefghijklmnopqrstuvwxyz_")));
    if (!words.contains(word))
      throw std::runtime_error(fmt::format("${} has no meaning in the pattern {}", word, pattern));
    text.append(words.at(word)).append(piece.substr(word.size()));
  }
  return text;
}

class Spelled final : public Writer {
 public:
  Spelled(const Script& to_write, Code& out, Spelling spelling, SpellStep spell)
      : Writer(to_write, out), spelling_(std::move(spelling)), spell_(std::move(spell)) {}

  Build build() const override { return {spelling_.flags, spelling_.libraries, spelling_.refusal}; }

  void begin() override {
    if (!code.is_python()) {
      code.include("<cmath>");
      code.include("<cstdint>");
      if (!spelling_.head.empty()) code.define(spelling_.head);
    }
    statement(spelling_.start);
  }

  void end() override {
    statement(spelling_.end);
    if (code.is_python() && !spelling_.head.empty())
      code.start_with(needed_part_of(spelling_.head, code.body()));
  }

  void set_threads(int count) override {
    statement(count == 1 ? spelling_.one_thread : spelling_.threads,
              {{"count", std::to_string(count)}});
  }

  void declare(const Step& step) override {
    const Variable& tensor = step.results[0];
    if (code.is_python() && step.zeros > 0) {
      return code.declare(tensor.id, expression(spelling_.flat, "make a huge tensor", tensor,
                                                {{"data", sparse_memory(step)}}));
    }
    const std::string value = expression(
        tensor.requires_grad ? spelling_.leaf : spelling_.tensor, "make such a tensor", tensor,
        {{"data", code.is_python() ? literal(step.storage, tensor.dtype, code) : buffer(step)},
         {"count", std::to_string(step.stored())},
         {"rank", std::to_string(tensor.rank())},
         {"shape", literal(tensor.shape, code)},
         {"strides", literal(tensor.strides, code)},
         {"offset", std::to_string(tensor.offset)}});
    code.declare(tensor.id, value);
    if (code.is_python() && script.needs_guard) statement(spelling_.guard, {{"x", tensor.id}});
    if (step.is_deferred) inputs_.push_back(tensor.id);
  }

  void compute(const Step& step) override {
    if (step.is_deferred && has_function()) return deferred_.push_back(&step);
    name_results(step, spell_(step));
  }

  void backward(const Step& step) override {
    const std::string none = code.is_python() ? "None" : "{}";
    code.statement(
        expression(spelling_.backward, "run backward", step[0],
                   {{"cotangent", step.operands.size() > 1 ? step[1].id : none},
                    {"retain", literal(Scalar(step.args().flag("retain_graph")), code)}}));
  }

  void grad(const Step& step) override {
    code.declare(step.results.at(0).id, expression(spelling_.grad, "read a gradient", step[0]));
  }

  void drop(const Variable& tensor) override {
    if (!has_function()) statement(spelling_.drop, {{"x", tensor.id}});
  }
  void clear_cache() override { statement(spelling_.clear_cache); }
  void defer() override { statement(spelling_.defer); }

  void evaluate() override {
    if (has_function()) return compile_and_call();
    for (const Variable& tensor : script.released) {
      if (is_named(tensor)) drop(tensor);
    }
    statement(spelling_.evaluate, {{"outputs", joined(ids_of(script.outputs), ", ")}});
  }

  std::string elements(const Variable& tensor) override {
    const DType read = !is_floating(tensor.dtype)   ? DType::i64
                       : is_below_f32(tensor.dtype) ? DType::f32
                                                    : tensor.dtype;
    Words words = {{"type", std::string(reading_of(tensor.dtype))}};
    if (spelling_.dtypes.contains(read)) words["read_dtype"] = spelling_.dtypes.at(read);
    return expression(spelling_.elements, "read elements", tensor, words);
  }

  std::string shape(const Variable& tensor) override {
    return integers(expression(spelling_.shape, "check a shape", tensor));
  }
  std::string strides(const Variable& tensor) override {
    return integers(expression(spelling_.strides, "check strides", tensor));
  }
  std::string address(const Variable& tensor) override {
    return expression(spelling_.address, "check where a tensor lies", tensor);
  }
  std::string dtype_name(const Variable& tensor) override {
    return expression(spelling_.dtype, "check a dtype", tensor);
  }
  std::string name_for(DType dtype) const override { return std::string(name_of(dtype)); }

  std::string stored(const Variable& tensor, std::int64_t position, std::int64_t count) override {
    if (!spelling_.borrows) lacks("watch the memory of a tensor that is a copy");
    return Writer::stored(tensor, position, count);
  }

 private:
  bool has_function() const { return code.is_python() && !spelling_.compile.empty(); }

  void compile_and_call() {
    const std::string inputs = joined(inputs_, ", ");
    const std::string outputs = fmt::format("({}{})", joined(ids_of(script.outputs), ", "),
                                            script.outputs.size() == 1 ? "," : "");
    code.line("");
    code.open(fmt::format("def the_program({})", inputs));
    for (const Step* step : deferred_) name_results(*step, spell_(*step));
    code.statement("return " + outputs);
    code.close();
    code.line("");
    const std::string call =
        fmt::format("{}({})", filled(spelling_.compile, {{"program", "the_program"}}), inputs);
    script.outputs.empty() ? code.statement(call) : code.declare(outputs, call);
  }

  void statement(const std::string& pattern, const Words& words = {}) {
    if (!pattern.empty()) code.statement(filled(pattern, words));
  }

  std::string expression(const std::string& pattern, std::string_view purpose,
                         const Variable& tensor, Words words = {}) const {
    if (pattern.empty()) lacks(purpose);
    words.try_emplace("x", tensor.id);
    if (spelling_.dtypes.contains(tensor.dtype)) words["dtype"] = spelling_.dtypes.at(tensor.dtype);
    return filled(pattern, words);
  }

  std::string integers(const std::string& range) {
    if (code.is_python()) return fmt::format("list({})", range);
    code.include("<vector>");
    code.define(R"(template <typename Range>
std::vector<int64_t> as_vector(const Range& range) {
  return {range.begin(), range.end()};
})");
    return fmt::format("as_vector({})", range);
  }

  Spelling spelling_;
  SpellStep spell_;
  std::vector<std::string> inputs_;
  std::vector<const Step*> deferred_;
};

}  // namespace

std::unique_ptr<Writer> make_spelled_writer(const Script& script, Code& code, Spelling spelling,
                                            SpellStep spell) {
  return std::make_unique<Spelled>(script, code, std::move(spelling), std::move(spell));
}

}  // namespace strain::fuzz::exporting

#pragma once

// What every line of the `layers` target works with: its fields, random data, and the checks.

#include <algorithm>
#include <map>
#include <memory>
#include <string>

#include "fuzz/model/math.h"
#include "fuzz/model/random.h"
#include "fuzz/model/shape.h"
#include "fuzz/selftest/script/explored_target.h"
#include "strain/strain.h"

namespace strain::fuzz::layers {

namespace engine = ::strain;
using Tensor = engine::Tensor;

/// The engine's functions are within 2 ulps.
inline constexpr Contract kContract = {.function_ulps = 2};

engine::DType to_engine(DType dtype);
DType from_engine(engine::DType dtype);

/// A tensor as the model has it, in row-major order.
struct Array {
  DType dtype = DType::f32;
  Shape shape = {};
  Numbers values = Numbers(count(shape));

  Number& at(const Ints& index) { return values[flat_index(index, shape)]; }
  const Number& at(const Ints& index) const { return values[flat_index(index, shape)]; }
};
using Arrays = std::map<std::string, Array>;

/// Exactly what `tensor` holds.
Array read(const Tensor& tensor);
Arrays read(const nn::Parameters& parameters);
/// What `array` may hold once it is stored as `dtype`.
Array converted(Array array, DType dtype);
/// The elements as they lie in a contiguous tensor.
std::vector<std::byte> bytes_of(const Array& array);

struct Layer;
struct Trainer;

/// Thrown once the referee has heard of a breach.
struct Stop {};

class Stage {
 public:
  explicit Stage(Referee& referee) : referee_(referee) {}

  /// Makes `line` the current one, and seeds `random` from it.
  void begin(const Instruction& line);
  Arguments fields() const { return fields_of(*line_); }
  std::int64_t integer(std::string_view key) const { return fields_of(*line_).integer(key); }
  bool flag(std::string_view key) const { return fields_of(*line_).flag(key); }
  const std::string& word(std::string_view key) const { return fields_of(*line_).word(key); }
  DType dtype() const { return fields_of(*line_).dtype("dtype"); }
  /// The row of `table` that a `choice_field` names.
  template <typename Table>
  const typename Table::value_type& choice(std::string_view key, const Table& table) const {
    return *std::ranges::find(table, word(key), &Table::value_type::first);
  }
  const std::string& operand() const { return line_->operands[0]; }
  const std::string& result() const { return line_->results[0]; }

  /// Small sizes, now and then with a 0 among them.
  Shape draw_shape(std::int64_t rank);
  /// Floats within ±2, small integers, or a mask that is mostly false.
  Array draw(DType dtype, const Shape& shape);
  /// A tensor on `device` that holds `array`, in a random layout.
  Tensor place(const Array& array);
  Device other_device() const { return device.is_cpu() ? Device::simulated() : Device::cpu(); }

  // `what` goes in the title, and so holds no size or value. Each of these throws Stop.
  [[noreturn]] void fail(Kind kind, const std::string& what, const std::string& detail = "");
  void require(bool condition, const std::string& what, const std::string& detail = "");
  void expect(const std::string& what, const Tensor& got, const Array& expected,
              const std::string& name = "", Kind kind = Kind::wrong_value);

  /// `misuse` must throw a `Refusal`. Gives its message.
  template <typename Refusal>
  std::string expect_refusal(const std::string& what, FunctionRef<void()> misuse) {
    try {
      misuse();
    } catch (const Refusal& refusal) {
      if constexpr (std::is_base_of_v<Error, Refusal>) check_message(refusal);
      return refusal.what();
    }
    fail(Kind::accepted_invalid, what + " was not refused");
  }

  Random random{0};
  Device device;
  std::map<std::string, std::shared_ptr<Layer>> layers;
  std::map<std::string, std::shared_ptr<Trainer>> trainers;

 private:
  void check_message(const Error& error);

  Referee& referee_;
  const Instruction* line_ = nullptr;
};

/// A verb, and what its lines do. Each verb also gets a `seed` field.
struct Use {
  Verb verb;
  void (*run)(Stage& stage);
};
using Uses = std::vector<Use>;

Uses module_uses();
Uses pass_uses();
Uses training_uses();
Uses optimizer_uses();
Uses checkpoint_uses();
Uses function_uses();
Uses tensor_uses();
Uses spelling_uses();
Uses device_uses();
Uses misuse_uses();
Uses runtime_uses();

Field float_dtype_field();
Field any_dtype_field();
Field rank_field();

/// A word field whose words are the keys of `table`.
template <typename Table>
Field choice_field(std::string_view key, const Table& table) {
  std::vector<std::string_view> words;
  words.reserve(table.size());
  for (const auto& row : table) words.push_back(row.first);
  return word_field(key, std::move(words));
}

}  // namespace strain::fuzz::layers

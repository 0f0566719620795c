// The lines that make tensors, read and print them, and share them through DLPack.

#include <dlpack/dlpack.h>
#include <fmt/core.h>

#include <numeric>
#include <sstream>

#include "fuzz/selftest/layers/stage.h"

namespace strain::fuzz::layers {
namespace {

double uniform_from(Random& draws) { return static_cast<double>(draws.bits() >> 11U) * 0x1p-53; }

/// Marsaglia's polar method.
Number normal_from(Random& draws) {
  const Math m(DType::f64, kContract, nullptr);
  for (;;) {
    const double x = 2 * uniform_from(draws) - 1;
    const double y = 2 * uniform_from(draws) - 1;
    if (std::fma(x, x, y * y) >= 1) continue;
    const Number square = m.add(m.mul({x}, {x}), m.mul({y}, {y}));
    // The generator's own logarithm rounds three times before its series.
    const Number logarithm = m.round(m.apply(kLog, square), 3);
    return m.mul({x}, m.apply(kSqrt, m.div(m.mul({-2}, logarithm), square)));
  }
}

void draw_numbers(Stage& stage) {
  const Math m(DType::f64, kContract, nullptr);
  engine::Random random(stage.integer("seed"));
  Random draws(stage.integer("seed"));
  const auto expect = [&](const char* what, double got, const Number& right) {
    stage.expect(what, full({}, got, engine::DType::kF64), {DType::f64, {}, {right}});
  };
  expect("a uniform draw", random.uniform(-3, 5), m.add(m.mul({uniform_from(draws)}, {8}), {-3}));
  expect("a normal draw", random.normal(1, 3), m.add(m.mul(normal_from(draws), {3}), {1}));
  // The draws below 2^64 mod bound would favour the small results, and are skipped.
  const std::uint64_t bound = (stage.random.bits() >> stage.random.pick({0U, 1U, 56U})) + 1;
  std::uint64_t bits = draws.bits();
  while (bits < (Wide{1} << 64U) % bound) bits = draws.bits();
  stage.require(random.below(bound) == bits % bound, "a bounded draw is wrong");
  stage.require(random.split().next() == Random(draws.bits()).bits(), "a split generator is wrong");

  const DType dtype = stage.dtype();
  const Shape shape = stage.draw_shape(stage.integer("rank"));
  Array expected{DType::f64, shape};
  for (Number& value : expected.values) value = normal_from(draws);
  stage.expect("the result of randn", randn(shape, random, to_engine(dtype), stage.device),
               converted(expected, dtype));
  const Real step = format_of(dtype).roundoff;
  for (Number& value : expected.values) value = {std::floor(uniform_from(draws) / step) * step};
  stage.expect("the result of rand", rand(shape, random, to_engine(dtype), stage.device),
               converted(expected, dtype));
  stage.require(random.next() == draws.bits(), "a generator is left in the wrong state");
}

void create(Stage& stage) {
  const DType dtype = stage.dtype();
  const engine::DType type = to_engine(dtype);
  const Shape shape = stage.draw_shape(stage.integer("rank"));
  const auto expect = [&](const char* op, const Tensor& got, const Array& right) {
    stage.expect(std::string("the result of ") + op, got, right);
    stage.require(got.is_contiguous() && got.device() == stage.device,
                  "a new tensor is strided, or on the wrong device", op);
  };
  const auto all = [&](Real value) { return Array{dtype, shape, Numbers(count(shape), {value})}; };
  const Array drawn = stage.draw(dtype, shape);
  const Real value = stage.draw(dtype, {}).values[0].value;
  expect("full", full(shape, static_cast<double>(value), type, stage.device), all(value));
  expect("zeros", zeros(shape, type, stage.device), all(0));
  expect("ones", ones(shape, type, stage.device), all(1));
  expect("zeros_like", zeros_like(stage.place(drawn)), all(0));
  expect("ones_like", ones_like(stage.place(drawn)), all(1));
  Array counted{DType::i64, {stage.random.pick<std::int64_t>({0, 1, 5, 300})}};
  for (std::int64_t at = 0; at < counted.shape[0]; ++at)
    counted.values[at] = {static_cast<Real>(at)};
  expect("arange", arange(counted.shape[0], type, stage.device), converted(counted, dtype));

  std::vector<double> values;
  values.reserve(drawn.values.size());
  for (const Number& number : drawn.values) values.push_back(static_cast<double>(number.value));
  const Tensor copy = tensor(values, shape);
  Array expected{DType::f64, shape, drawn.values};
  stage.expect("the result of tensor", copy, expected);
  if (values.empty()) return;
  const std::uint64_t version = copy.version();
  expected.values.back().value = copy.mutable_data<double>().back() = 9;
  stage.expect("a tensor after mutable_data", copy, expected);
  stage.require(copy.version() == version + 1, "mutable_data does not count as a write");
  stage.require(item<std::int32_t>(select(flatten(copy), 0, -1)) == 9, "an item is wrong");
  stage.require(to_vector<bool>(from_bytes(std::array{std::byte{0}, std::byte{2}},
                                           engine::DType::kBool, 2)) == std::vector{false, true},
                "a byte is read as the wrong bool");
}

std::string cell_of(Real value, DType dtype) {
  if (dtype == DType::boolean) return value != 0 ? "true" : "false";
  return fmt::format("{:.{}g}", static_cast<double>(value), is_half(dtype) ? 4 : 6);
}

/// The nested lists under `index`, with no blanks.
std::string text_of(const Array& array, Ints index) {
  if (index.size() == array.shape.size()) return cell_of(array.at(index).value, array.dtype);
  const std::int64_t size = array.shape[index.size()];
  const bool is_cut = count(array.shape) > 1000 && size > 6;
  std::string text = "[";
  index.push_back(0);
  for (std::int64_t& at = index.back(); at < size; ++at) {
    if (is_cut && at == 3) {
      text += "...,";
      at = size - 3;
    }
    text += text_of(array, index) + (at + 1 < size ? "," : "]");
  }
  return text;
}

void print(Stage& stage) {
  Shape shape = stage.draw_shape(stage.integer("rank"));
  if (stage.flag("large")) {
    shape = {stage.random.between(6, 8), stage.random.pick({1, 2}), stage.random.between(125, 168)};
    stage.random.shuffle(shape);
  }
  const Array array = stage.draw(stage.dtype(), shape);
  const Tensor tensor = stage.place(array);
  std::ostringstream header;
  header << tensor.dtype() << ' ' << tensor.shape();
  std::string expected = fmt::format("{} {}", name_of(array.dtype), print_ints(shape));
  stage.require(header.str() == expected, "a dtype or a shape is printed wrongly", header.str());
  const Ints strides(tensor.strides().begin(), tensor.strides().end());
  if (!tensor.is_contiguous()) expected += ", strides " + print_ints(strides, '(', ')');
  if (!stage.device.is_cpu()) expected += ", on simulated:0";
  if (is_floating(array.dtype) && stage.random.percent(30)) {
    set_requires_grad(tensor);
    expected += ", requires grad";
  }
  expected += array.values.empty() ? "[]" : text_of(array, {});
  expected += stage.device.is_cpu() ? "cpu" : "simulated:0";
  std::ostringstream stream;
  stream << tensor << tensor.device();
  std::string got = stream.str();
  for (std::string* text : {&got, &expected}) {
    std::erase_if(*text, [](char c) { return c == ' ' || c == '\n'; });
  }
  stage.require(got == expected, "a tensor is printed wrongly", stream.str());
}

DLDataType dlpack_type(DType dtype) {
  constexpr int kBoolCode = 6;
  const int code =
      std::array<int, 9>{kDLFloat, kDLBfloat, kDLFloat,  kDLFloat, kDLInt,
                         kDLInt,   kDLUInt,   kBoolCode, kDLInt}[static_cast<int>(dtype)];
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * format_of(dtype).bytes),
          1};
}

/// Another library's tensor over memory that the engine exported. It counts its deletions.
struct Foreign {
  explicit Foreign(const DLTensor& over) {
    managed = {over, this, [](DLManagedTensor* self) {
                 ++static_cast<Foreign*>(self->manager_ctx)->deletions;
               }};
  }

  DLManagedTensor managed{};
  int deletions = 0;
};

void refuse_imports(Stage& stage, const DLTensor& right) {
  Foreign foreign(right);
  DLTensor& wrong = foreign.managed.dl_tensor;
  const auto take = [&] { from_dlpack(&foreign.managed); };
  switch (stage.random.below(4)) {
    case 0:
      wrong.dtype.lanes = 2;
      stage.expect_refusal<DTypeError>("importing a vector dtype", take);
      break;
    case 1:
      wrong.device.device_type = kDLOpenCL;
      stage.expect_refusal<DeviceError>("importing from an unknown device", take);
      break;
    case 2:
      wrong.ndim = stage.random.pick({-1, 65});
      stage.expect_refusal<ShapeError>("importing an impossible rank", take);
      break;
    default:
      stage.expect_refusal<ValueError>("importing null", [] { from_dlpack(nullptr); });
  }
  stage.require(foreign.deletions == 0, "a refused import calls the deleter");
}

void exchange(Stage& stage) {
  const Array array = stage.draw(stage.dtype(), stage.draw_shape(stage.integer("rank")));
  std::optional<Tensor> source = stage.place(array);
  if (!stage.device.is_cpu()) {
    stage.expect_refusal<DeviceError>("exporting simulated memory", [&] { to_dlpack(*source); });
    source = to(*source, Device::cpu());
  }
  stage.require(from_dlpack(to_dlpack(*source)).shares_storage(*source),
                "a tensor that comes back through DLPack has another storage");
  const std::unique_ptr<DLManagedTensor, void (*)(DLManagedTensor*)> exported(
      to_dlpack(*source), [](DLManagedTensor* done) { done->deleter(done); });
  const bool is_contiguous = source->is_contiguous();
  source.reset();

  const DLTensor& given = exported->dl_tensor;
  const DLDataType type = dlpack_type(array.dtype);
  stage.require(given.dtype.code == type.code && given.dtype.bits == type.bits &&
                    given.dtype.lanes == 1 && given.device.device_type == kDLCPU &&
                    Shape(given.shape, given.shape + given.ndim) == array.shape,
                "an export is described wrongly");
  for_each_index(array.shape, [&](std::int64_t at, const Ints& index) {
    const auto position = std::inner_product(index.begin(), index.end(), given.strides, 0L);
    stage.require(load(static_cast<const std::byte*>(given.data) + given.byte_offset, position,
                       array.dtype) == array.values[at].value,
                  "an export does not hold the tensor's elements");
  });
  refuse_imports(stage, given);

  Foreign foreign(given);
  DLTensor& offered = foreign.managed.dl_tensor;
  if (is_contiguous && stage.random.percent(50)) offered.strides = nullptr;
  if (!array.values.empty() && stage.random.percent(50)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    offered.data = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(offered.data) - 8);
    offered.byte_offset += 8;
  }
  {
    const Tensor view = detach(from_dlpack(&foreign.managed));
    stage.require(foreign.deletions == 0 || array.values.empty(), "an import is deleted early");
    stage.expect("an import", view, array);
  }
  stage.require(foreign.deletions == 1, "an import's deleter does not run exactly once");
}

}  // namespace

Uses tensor_uses() {
  const Field dtype = any_dtype_field();
  return {
      {{.name = "create", .fields = {dtype, rank_field()}, .most = 1}, create},
      {{.name = "random", .fields = {float_dtype_field(), rank_field()}, .most = 1}, draw_numbers},
      {{.name = "print", .fields = {dtype, rank_field(), flag_field("large")}, .most = 1}, print},
      {{.name = "dlpack", .fields = {dtype, rank_field()}, .most = 1}, exchange},
  };
}

}  // namespace strain::fuzz::layers

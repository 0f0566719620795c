#include "fuzz/output/export/writer.h"

#include <fmt/core.h>
#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

constinit const Exporter* latest = nullptr;

constexpr std::string_view kGuarded = R"(
// A copy that ends just before a page that cannot be touched. The 64 bytes before it hold `filler`.
template <typename T>
T* before_guard_page(const std::vector<T>& values, T filler) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t bytes = (values.size() * sizeof(T) + 64 + page - 1) / page * page;
  void* pages = mmap(nullptr, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* usable = static_cast<char*>(pages) + page;
  mprotect(usable, bytes, PROT_READ | PROT_WRITE);
  T* start = reinterpret_cast<T*>(usable + bytes) - values.size();
  std::fill(start - 64 / sizeof(T), start, filler);
  std::copy(values.begin(), values.end(), start);
  return start;
})";

constexpr std::string_view kSparse = R"(
// Zeros that take no memory until they are written.
void* sparse_memory(size_t bytes) {
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
})";
constexpr std::string_view kSparseInPython = R"(
def sparse_memory(size):
    """Zeros that take no memory until they are written."""
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE)";

constexpr std::string_view kConverted = R"(
template <typename To, typename From>
std::vector<To> converted_to(const std::vector<From>& values) {
  return std::vector<To>(values.begin(), values.end());
})";

void define_guard(Code& code) {
  for (const char* header : {"<algorithm>", "<vector>", "<sys/mman.h>", "<unistd.h>"})
    code.include(header);
  code.define(kGuarded);
}

Real bits_of(Real value, DType dtype) {
  std::uint16_t bits = 0;
  store(value, reinterpret_cast<std::byte*>(&bits), 0, dtype);
  return bits;
}

}  // namespace

void Writer::lacks(std::string_view what) {
  throw Unsupported(fmt::format("a reproducer in this engine's own calls cannot {}", what));
}

void Writer::name_results(const Step& step, const std::string& call, std::string_view type) {
  const std::vector<std::string> ids = ids_of(step.results);
  if (ids.empty()) return code.statement(call);
  if (step.op->max_results == 1) return code.declare(ids[0], call, type);
  if (step.op->max_results < Op::kMany) {
    return code.statement(fmt::format(fmt::runtime(code.is_python() ? "{} = {}" : "auto [{}] = {}"),
                                      joined(ids, ", "), call));
  }
  pieces_ = code.fresh("all_pieces");
  code.declare(pieces_, call);
  for (std::size_t k = 0; k < ids.size(); ++k) {
    if (!step.results[k].is_used) continue;
    code.declare(ids[k],
                 fmt::format(fmt::runtime(code.is_python() ? "{}[{}]" : "{}.at({})"), pieces_, k),
                 type);
  }
}

bool Writer::is_named(const Variable& result) const {
  return result.is_used || script.steps[script.makers.at(result.id)].op->max_results < Op::kMany;
}

void Writer::backward(const Step& /*step*/) { lacks("run backward"); }
void Writer::grad(const Step& /*step*/) { lacks("read a gradient"); }
std::string Writer::shape(const Variable& /*tensor*/) { lacks("check a shape"); }
std::string Writer::strides(const Variable& /*tensor*/) { lacks("check strides"); }
std::string Writer::address(const Variable& /*tensor*/) { lacks("check where a tensor lies"); }
std::string Writer::dtype_name(const Variable& /*tensor*/) { lacks("check a dtype"); }
std::string Writer::name_for(DType /*dtype*/) const { lacks("check a dtype"); }

std::string Writer::result_count() const {
  if (pieces_.empty()) lacks("check the number of results");
  return code.is_python() ? fmt::format("len({})", pieces_) : pieces_ + ".size()";
}

std::string Writer::stored(const Variable& tensor, std::int64_t position, std::int64_t count) {
  const auto slice = [](std::string_view type, std::string_view pointer, std::int64_t start,
                        std::int64_t length) {
    return fmt::format("std::vector<{0}>(&{1}[{2}], &{1}[{2}] + {3})", type, pointer, start,
                       length);
  };
  if (const auto found = buffers_.find(tensor.id); found != buffers_.end())
    return slice(found->second.second, found->second.first, position, count);
  const std::int64_t bytes = format_of(tensor.dtype).bytes;
  const std::int64_t start = (position - tensor.offset) * bytes;
  if (code.is_python()) {
    code.include("ctypes");
    return fmt::format("list(ctypes.string_at({} + {}, {}))", address(tensor), start,
                       count * bytes);
  }
  code.include("<cstdint>");
  return slice("int64_t", fmt::format("reinterpret_cast<const uint8_t*>({})", address(tensor)),
               start, count * bytes);
}

std::string Writer::sparse_memory(const Step& step) {
  code.include(code.is_python() ? "mmap" : "<sys/mman.h>");
  code.define(code.is_python() ? kSparseInPython : kSparse);
  return fmt::format("sparse_memory({})", step.zeros * format_of(step.results.at(0).dtype).bytes);
}

std::string Writer::buffer(const Step& step, std::string_view element) {
  const Variable& tensor = step.results.at(0);
  const bool as_bits = is_below_f32(tensor.dtype) && element.empty();
  const DType dtype = as_bits ? DType::i32 : tensor.dtype;
  const std::string_view holder = holder_of(dtype);
  // A vector of bool has no array, so that is made of bytes.
  const bool is_bool = element == "bool";
  const std::string_view type = as_bits ? (is_f8(tensor.dtype) ? "uint8_t" : "uint16_t")
                                : element.empty() || is_bool ? holder
                                                             : element;
  if (step.zeros > 0)
    return fmt::format("static_cast<{}*>({})", is_bool ? element : type, sparse_memory(step));
  std::vector<Real> values = step.storage;
  Real filler = is_floating(tensor.dtype) ? NAN : std::min<Real>(123, format_of(dtype).max);
  if (as_bits) {
    for (Real& value : values) value = bits_of(value, tensor.dtype);
    filler = bits_of(filler, tensor.dtype);
    if (!values.empty() && values.size() <= 8) {
      Code unused(Dialect::python);
      code.comment(fmt::format("The bits of {} in {}.", literal(step.storage, tensor.dtype, unused),
                               name_of(tensor.dtype)));
    }
  }
  // An empty vector would give a null pointer, which Strain never does.
  if (values.empty() && !script.needs_guard) values.push_back(filler);

  std::string data = literal(values, dtype, code);
  if (type != holder && !(as_bits && data.starts_with('{'))) {
    code.define(kConverted);
    data = fmt::format("converted_to<{}, {}>({})", type, holder, data);
  }
  const std::string name = code.fresh(tensor.id + "_data");
  std::string pointer = name;
  if (script.needs_guard) {
    define_guard(code);
    code.statement(fmt::format("{0}* {1} = before_guard_page<{0}>({2}, {0}({3}))", type, name, data,
                               literal(filler, dtype, code)));
  } else {
    code.statement(fmt::format("std::vector<{}> {} = {}", type, name, data));
    pointer += ".data()";
  }
  buffers_[tensor.id] = {pointer, reading_of(dtype)};
  return is_bool ? fmt::format("reinterpret_cast<bool*>({})", pointer) : pointer;
}

Exporter::Exporter(const char* name, Dialect language, Make maker) noexcept
    : engine(name), dialect(language), make(maker), previous_(latest) {
  latest = this;
}

const Exporter* Exporter::find(std::string_view engine, Dialect dialect) {
  const Exporter* each = latest;
  while (each != nullptr && (each->engine != engine || each->dialect != dialect))
    each = each->previous_;
  return each;
}

}  // namespace strain::fuzz::exporting

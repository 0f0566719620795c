#include "fuzz/engines/libtorch/export/eager.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/finding/detail.h"

namespace strain::fuzz::exporting::libtorch {
namespace {

constexpr std::string_view kElements = R"(
template <typename T>
std::vector<T> elements_of(const at::Tensor& tensor) {
  at::Tensor dense = tensor.detach().cpu().to(c10::CppTypeToScalarType<T>::value).contiguous();
  return {dense.data_ptr<T>(), dense.data_ptr<T>() + dense.numel()};
})";

constexpr std::string_view kGuarded = R"(
def before_guard_page(values, filler):
    """A copy that ends just before a page that cannot be touched, and follows `filler`."""
    page, item = mmap.PAGESIZE, values.element_size()
    size = (values.numel() * item + 64 + page - 1) // page * page
    pages = mmap.mmap(-1, size + 2 * page)
    usable = torch.frombuffer(pages, dtype=values.dtype, offset=page, count=size // item)
    for guard in (usable.data_ptr() - page, usable.data_ptr() + size):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), page, 0)
    usable.fill_(filler)
    if values.numel() == 0:
        return values
    start = page + size - values.numel() * item
    return torch.frombuffer(pages, dtype=values.dtype, offset=start, count=values.numel()).copy_(values))";

/// The variables with which the adapter limits each library's kernels.
std::vector<std::pair<const char*, std::string>> environment_for(const std::string& cpu) {
  if (cpu.empty()) return {};
  const bool is_default = cpu == "default";
  return {{"ATEN_CPU_CAPABILITY", cpu},
          {"ONEDNN_MAX_CPU_ISA", is_default      ? "SSE41"
                                 : cpu == "avx2" ? "AVX2"
                                                 : "AVX512_CORE"},
          {"MKL_ENABLE_INSTRUCTIONS", is_default      ? "SSE4_2"
                                      : cpu == "avx2" ? "AVX2"
                                                      : "AVX512"}};
}

const Exporter kInCpp("libtorch", Dialect::cpp, make_backend<Eager>);
const Exporter kInPython("libtorch", Dialect::python, make_backend<Eager>);

}  // namespace

Traits Eager::traits() const {
  // The headers of 1.x do not compile as C++20, which later ones need.
  const bool is_old = script.exhibit.info.version.starts_with("1.");
  return {
      .flags = fmt::format("-std=c++{} -I\"$PREFIX/include\"", is_old ? 17 : 20),
      .libraries = fmt::format("-L\"$PREFIX/lib\" -Wl,-rpath,\"$PREFIX/lib\" {}-ltorch_cpu -lc10",
                               is_on_gpu() ? "-Wl,--no-as-needed -ltorch_cuda " : ""),
      .internal_mark = "INTERNAL ASSERT FAILED"};
}

void Eager::begin() {
  for (const auto& [name, value] : environment_for(script.flag("cpu"))) {
    if (code.is_python()) {
      // MKL may read its variable as it loads.
      code.preface("import os");
      code.preface(fmt::format("os.environ[\"{}\"] = {}", name, quoted(value)));
    } else {
      code.include("<cstdlib>");
      code.statement(fmt::format("setenv(\"{}\", {}, 1)", name, quoted(value)));
    }
  }
  code.include(code.is_python() ? "torch" : "<ATen/core/Tensor.h>");
}

void Eager::set_threads(int count) {
  if (!code.is_python()) code.include("<ATen/Parallel.h>");
  code.statement(fmt::format("{}set_num_threads({})", code.is_python() ? "torch." : "at::", count));
}

void Eager::assign(std::string_view id, std::string_view value) {
  code.declare(id, value, "at::Tensor");
}

std::string Eager::flat_in_python(const Step& step) {
  const DType dtype = step.results[0].dtype;
  std::string flat = fmt::format("torch.tensor({}, dtype={})", literal(step.storage, dtype, code),
                                 dtype_in(api(), dtype));
  // Only a tensor over foreign memory has a storage that cannot be resized, as in Strain.
  if (detail_of(script.exhibit.finding, "got").find("not resizable") != std::string_view::npos)
    return fmt::format("torch.from_dlpack({})", flat);
  if (!script.needs_guard || is_on_gpu()) return flat;
  for (const char* module : {"ctypes", "mmap"}) code.include(module);
  code.define(kGuarded);
  return fmt::format("before_guard_page({}, {})", flat,
                     literal(is_floating(dtype) ? NAN : 123, dtype, code));
}

void Eager::declare(const Step& step) {
  const Variable& tensor = step.results[0];
  const std::string shape = list_in(api(), tensor.shape, code);
  const std::string strides = list_in(api(), tensor.strides, code);
  bool needs_layout = !step.is_plain() || tensor.rank() != 1;
  std::string value;
  if (code.is_python()) {
    value = flat_in_python(step);
  } else {
    const std::string pointer = buffer(step, tensor.dtype == DType::f16    ? "at::Half"
                                             : tensor.dtype == DType::bf16 ? "at::BFloat16"
                                                                           : "");
    const bool is_direct = tensor.offset == 0 && !is_on_gpu();
    code.include("<ATen/ops/from_blob.h>");
    value = fmt::format("at::from_blob({}, {}, {})", pointer,
                        !is_direct        ? fmt::format("{{{}}}", step.storage.size())
                        : step.is_plain() ? shape
                                          : shape + ", " + strides,
                        dtype_in(api(), tensor.dtype));
    needs_layout = needs_layout && !is_direct;
  }
  if (is_on_gpu()) value += fmt::format(".to({})", quoted(script.flag("device")));
  if (needs_layout) {
    value += step.is_plain() && tensor.count() > 0
                 ? fmt::format(".view({})", shape)
                 : fmt::format(".as_strided({}, {}, {})", shape, strides, tensor.offset);
    // Autograd treats a view otherwise than a base.
    if (script.has_gradients) value += ".detach()";
  }
  assign(tensor.id, tensor.requires_grad ? value + ".requires_grad_()" : value);
}

void Eager::compute(const Step& step) {
  const bool is_counted = gives_list(step) && &step == &script.steps.back();
  if (code.is_python() && !is_counted) return code.statement(assignment_of(step, api(), code));
  const std::string call = call_of(step, api(), code);
  if (step.results.empty()) return code.statement(call);
  if (!gives_list(step)) {
    if (step.results.size() == 1) return assign(step.results[0].id, call);
    return code.statement(
        fmt::format("auto [{}, {}] = {}", step.results[0].id, step.results[1].id, call));
  }
  pieces_ = code.fresh("all_pieces");
  code.declare(pieces_, call);
  for (std::size_t k = 0; k < step.results.size(); ++k) {
    if (!step.results[k].is_used) continue;
    assign(step.results[k].id,
           fmt::format(fmt::runtime(code.is_python() ? "{}[{}]" : "{}.at({})"), pieces_, k));
  }
}

void Eager::backward_from(std::string_view root, const Step& step) {
  std::string arguments = step.operands.size() > 1 ? step[1].id : "";
  if (step.args().flag("retain_graph")) {
    if (arguments.empty()) arguments = code.is_python() ? "None" : "{}";
    arguments += code.is_python() ? ", retain_graph=True" : ", /*retain_graph=*/true";
  }
  code.statement(fmt::format("{}.backward({})", root, arguments));
}

void Eager::grad(const Step& step) {
  if (!code.is_python()) code.include("<ATen/ops/zeros_like.h>");
  assign(step.results.at(0).id,
         fmt::format(
             fmt::runtime(code.is_python()
                              ? "torch.zeros_like({0}) if {0}.grad is None else {0}.grad.clone()"
                              : "{0}.grad().defined() ? {0}.grad().clone() : at::zeros_like({0})"),
             step[0].id));
}

void Eager::drop(const Variable& tensor) {
  code.statement(code.is_python() ? "del " + tensor.id : tensor.id + ".reset()");
}

std::string Eager::elements(const Variable& tensor) {
  std::string value = tensor.id;
  // A conversion would hide a bool that holds neither 0 nor 1.
  if (tensor.dtype == DType::boolean) value += fmt::format(".view({})", dtype_in(api(), DType::u8));
  if (code.is_python()) return value + (tensor.rank() == 1 ? ".tolist()" : ".flatten().tolist()");
  code.include("<vector>");
  code.define(kElements);
  return fmt::format("elements_of<{}>({})", reading_of(tensor.dtype), value);
}

std::string Eager::shape(const Variable& tensor) {
  return code.is_python() ? fmt::format("list({}.shape)", tensor.id) : tensor.id + ".sizes().vec()";
}

std::string Eager::strides(const Variable& tensor) {
  return code.is_python() ? fmt::format("list({}.stride())", tensor.id)
                          : tensor.id + ".strides().vec()";
}

std::string Eager::dtype_name(const Variable& tensor) {
  return fmt::format(
      fmt::runtime(code.is_python() ? "str({}.dtype)" : "c10::toString({}.scalar_type())"),
      tensor.id);
}

std::string Eager::name_for(DType dtype) const {
  return dtype_in(api(), dtype).substr(code.is_python() ? 0 : std::string_view("at::k").size());
}

std::string Eager::result_count() {
  if (pieces_.empty()) return Backend::result_count();
  return code.is_python() ? fmt::format("len({})", pieces_) : pieces_ + ".size()";
}

std::string Eager::stored(const Variable& tensor, std::int64_t position, std::int64_t count) {
  if (position < 0) return Backend::stored(tensor, position, count);
  return elements({.id = fmt::format("{}.as_strided({}, {}, {})", tensor.id,
                                     literal(Ints{count}, code), literal(Ints{1}, code), position),
                   .dtype = tensor.dtype,
                   .shape = {count},
                   .strides = {1}});
}

}  // namespace strain::fuzz::exporting::libtorch

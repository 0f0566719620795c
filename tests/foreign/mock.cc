// A small engine with the C interface. The variable MOCK holds words that say what it is:
//
//   whole     a compiler, which aborts if it is asked to run one line
//   device    its storages cannot be read at the addresses that it gives
//   no-fork   it aborts in any process but the one that loaded it
//   slow      `abs` takes a second
//
// and what is wrong with it. `neg` is "wrong", "crashes" or "hangs" if its input is strided, and
// "stray" writes to that input. With "alias", `abs` gives back its input where that is right. With
// "steep", gradients are doubled. The words in `info` and `strain_adapter` spoil what those give.
// Each load adds a line to the file that MOCK_LOADS names.

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "strain/fuzz/c_adapter.h"

namespace {

using Ints = std::vector<std::int64_t>;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is(const std::string& word) {
  static const std::string words = " " + variable("MOCK") + " ";
  return words.find(" " + word + " ") != std::string::npos;
}

struct Storage {
  std::vector<float> owned;
  float* data = owned.data();
  std::size_t bytes = owned.size() * sizeof(float);
};

struct Tensor {
  std::shared_ptr<Storage> storage;
  Ints shape;
  Ints strides;
  std::int64_t offset = 0;
  /// The gradient of the leaf that it comes from, and its slope in that leaf.
  std::shared_ptr<std::vector<float>> gradient = nullptr;
  float slope = 1;

  std::int64_t count() const {
    std::int64_t elements = 1;
    for (const std::int64_t size : shape) elements *= size;
    return elements;
  }

  float& operator[](std::int64_t flat) const {
    std::int64_t position = offset;
    for (std::size_t dim = shape.size(); dim-- > 0; flat /= shape[dim])
      position += flat % shape[dim] * strides[dim];
    return storage->data[position];
  }

  bool is_strided() const {
    for (std::int64_t k = 1; k < count(); ++k) {
      if (&(*this)[k] != &(*this)[0] + k) return true;
    }
    return false;
  }
};

std::map<StrainHandle, Tensor> tensors;
std::vector<std::function<void()>> deferred;
bool is_deferring = false;
pid_t loader = 0;
const char* message = "";

StrainStatus fail(StrainStatus status, const char* why) {
  message = why;
  return status;
}

StrainStatus give(Tensor tensor, StrainHandle* result) {
  static StrainHandle last = 0;
  tensors.emplace(*result = ++last, std::move(tensor));
  // No program here holds so many, unless Strain fails to release them.
  if (tensors.size() > 1000) std::abort();
  return STRAIN_OK;
}

Tensor like(const Tensor& x) {
  Ints strides(x.shape.size(), 1);
  for (std::size_t dim = strides.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * x.shape[dim];
  return {std::make_shared<Storage>(std::vector<float>(x.count())), x.shape, strides};
}

void neg(const Tensor& x, const Tensor& y) {
  const bool is_strided = x.is_strided();
  if (is_strided && is("crashes")) std::raise(SIGSEGV);
  if (is_strided && is("hangs")) pause();
  std::vector<float> values(x.count());
  for (std::int64_t k = 0; k < x.count(); ++k) values[k] = -x[is_strided && is("wrong") ? 0 : k];
  for (std::int64_t k = 0; k < x.count(); ++k) y[k] = values[k];
  if (is_strided && is("stray") && &x[0] != &y[0]) x[0] = 7;
}

void abs(const Tensor& x, const Tensor& y) {
  if (is("slow")) sleep(1);
  for (std::int64_t k = 0; k < x.count(); ++k) y[k] = std::fabs(x[k]);
}

StrainStatus transpose(Tensor x, const StrainCall& call, StrainHandle* results) {
  const auto rank = std::ssize(x.shape);
  if (rank == 0) return fail(STRAIN_UNSUPPORTED, "a scalar has no dims");
  if (call.expected_count == 0) return fail(STRAIN_REFUSED, "a dim is out of range");
  const std::int64_t first = (call.attributes[0].integer + rank) % rank;
  const std::int64_t second = (call.attributes[1].integer + rank) % rank;
  std::swap(x.shape[first], x.shape[second]);
  std::swap(x.strides[first], x.strides[second]);
  return give(x, results);
}

StrainStatus apply(const StrainCall* call, StrainHandle* results) {
  if ((is("whole") && !is_deferring) || (is("no-fork") && getpid() != loader)) std::abort();
  const Tensor& x = tensors.at(call->operands[0]);
  const std::string op = call->op;
  if (x.gradient && (op != "neg" || call->form != STRAIN_PLAIN))
    return fail(STRAIN_UNSUPPORTED, "only neg has a gradient");
  if (op.starts_with("transpose")) return transpose(x, *call, results);
  if (op == "abs" && is("alias") && x.count() == 1 && x[0] > 0) return give(x, results);
  Tensor y = call->form == STRAIN_PLAIN ? like(x) : x;
  y.gradient = x.gradient;
  y.slope = -x.slope;
  const auto kernel = [=] { op == "neg" ? neg(x, y) : abs(x, y); };
  is_deferring ? deferred.push_back(kernel) : kernel();
  return give(y, results);
}

StrainStatus wrap(const StrainTensor* x, std::int32_t requires_grad, StrainHandle* result) {
  auto* const data = static_cast<float*>(x->storage);
  const std::size_t elements = x->storage_bytes / sizeof(float);
  Tensor tensor{is("device") ? std::make_shared<Storage>(std::vector(data, data + elements))
                             : std::make_shared<Storage>(Storage{{}, data, x->storage_bytes}),
                Ints(x->shape, x->shape + x->rank), Ints(x->strides, x->strides + x->rank),
                x->offset};
  if (requires_grad != 0) tensor.gradient = std::make_shared<std::vector<float>>(tensor.count());
  return give(tensor, result);
}

StrainStatus describe(StrainHandle handle, StrainTensor* result) {
  const Tensor& x = tensors.at(handle);
  auto address = reinterpret_cast<std::uintptr_t>(x.storage->data);
  if (is("device")) address = ~address;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* const storage = reinterpret_cast<void*>(address);
  *result = {"f32",    x.shape.size(), x.shape.data(),  x.strides.data(),
             x.offset, storage,        x.storage->bytes};
  return STRAIN_OK;
}

StrainStatus backward(StrainHandle root, StrainHandle cotangent, std::int32_t /*retain_graph*/) {
  const Tensor& y = tensors.at(root);
  if (!y.gradient || (cotangent == 0 ? 1 : tensors.at(cotangent).count()) != y.count())
    return fail(STRAIN_REFUSED, "this is no root");
  for (std::int64_t k = 0; k < y.count(); ++k) {
    const float weight = cotangent == 0 ? 1 : tensors.at(cotangent)[k];
    (*y.gradient)[k] += y.slope * weight * (is("steep") && y.slope < 0 ? 2.0F : 1.0F);
  }
  return STRAIN_OK;
}

StrainStatus grad(StrainHandle leaf, StrainHandle* result) {
  const Tensor& x = tensors.at(leaf);
  const Tensor copy = like(x);
  std::ranges::copy(*x.gradient, copy.storage->data);
  return give(copy, result);
}

StrainStatus defer() {
  is_deferring = true;
  return STRAIN_OK;
}

StrainStatus evaluate(StrainHandle* outputs, std::size_t count) {
  is_deferring = false;
  const std::vector<std::function<void()>> kernels = std::exchange(deferred, {});
  if (is("lacks")) return fail(STRAIN_UNSUPPORTED, "it compiles nothing");
  for (const auto& kernel : kernels) kernel();
  for (std::size_t k = 0; k < count; ++k) give(tensors.at(outputs[k]), &outputs[k]);
  return STRAIN_OK;
}

StrainStatus download(StrainHandle tensor, void* host, std::size_t bytes) {
  std::memcpy(host, tensors.at(tensor).storage->data, bytes);
  return STRAIN_OK;
}

StrainStatus load() {
  loader = getpid();
  if (!variable("MOCK_LOADS").empty()) std::ofstream(variable("MOCK_LOADS"), std::ios::app) << "\n";
  return is("fails-to-load") ? fail(STRAIN_INTERNAL, "no licence") : STRAIN_OK;
}

const StrainInfo* info() {
  static const StrainPromise promise{is("bad-promise") ? "function_ulp" : "function_ulps", 2,
                                     nullptr, nullptr};
  static const std::string ops = "neg abs transpose " + variable("MOCK_OPS");
  static StrainInfo mock{};
  mock.size = sizeof mock;
  mock.name = "mock";
  mock.version = "1";
  mock.dtypes = is("bad-dtype") ? "float32" : "f32";
  mock.ops = ops.c_str();
  mock.in_place_ops = is("bad-form") ? "transpose" : "neg";
  mock.promises = &promise;
  mock.promise_count = 1;
  mock.runs_only_whole = is("whole") ? 1 : 0;
  mock.has_device_memory = is("device") ? 1 : 0;
  return &mock;
}

}  // namespace

const StrainAdapter* strain_adapter() {
  static struct {
    StrainAdapter table;
    std::size_t newer_field;
  } mock{};
  StrainAdapter& table = mock.table;
  table.size = is("no-size") ? 0 : sizeof mock;
  mock.newer_field = is("newer") ? 1 : 0;
  table.info = info;
  table.error = [] { return message; };
  table.wrap = wrap;
  table.apply = is("no-apply") ? nullptr : apply;
  table.describe = describe;
  table.release = [](StrainHandle handle) {
    if (tensors.erase(handle) == 0) std::abort();
  };
  table.load = load;
  table.cannot_fork = is("no-fork") && !is("keeps-quiet") ? 1 : 0;
  table.backward = backward;
  table.grad = grad;
  table.defer = is("whole") ? defer : nullptr;
  table.evaluate = is("whole") ? evaluate : nullptr;
  table.download = download;
  return &table;
}

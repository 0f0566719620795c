#include "nn/assignment.h"

#include <algorithm>
#include <unordered_map>

#include "autograd/call.h"
#include "base/printable.h"
#include "kernels/copy.h"
#include "strain/ops/copies.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

/// Compares bits, so that a NaN equals itself.
bool have_same_values(const Tensor& a, const Tensor& b) {
  const Tensor x = cast(moved(a, Device()), a.dtype());
  const Tensor y = cast(moved(b, Device()), a.dtype());
  return std::equal(bytes_of(x), bytes_of(x) + x.numel() * size_of(x.dtype()), bytes_of(y));
}

std::vector<Detail> mismatches(const nn::Parameters& destination, const nn::Parameters& source) {
  std::vector<Detail> missing;
  std::vector<Detail> unfit;
  std::unordered_map<const TensorImpl*, std::string_view> first_names;
  for (const auto& [name, wanted] : destination) {
    const std::optional<Tensor> found = source.find(name);
    const std::string expected = printable(name) + ", " + describe(wanted);
    if (!found) {
      missing.push_back({"missing", expected});
    } else if (found->opaque() != nullptr) {
      unfit.push_back({"opaque", expected + ", was given " + describe(*found) +
                                     ", which the engine cannot hold"});
    } else if (found->shape() != wanted.shape()) {
      unfit.push_back({"shape", expected + ", was given " + describe(*found)});
    } else if (found->dtype() != wanted.dtype() &&
               !(is_floating(found->dtype()) && is_floating(wanted.dtype()))) {
      unfit.push_back({"dtype", expected + ", was given " + describe(*found)});
    } else if (const auto [first, is_new] = first_names.emplace(&wanted.impl(), name);
               !is_new && !have_same_values(source.at(first->second), *found)) {
      unfit.push_back({"tied", printable(name) + " is the same tensor as " +
                                   printable(first->second) + ", but was given other values"});
    }
  }
  std::vector<Detail> all = std::move(missing);
  for (const auto& [name, found] : source) {
    if (!destination.find(name)) all.push_back({"extra", printable(name) + ", " + describe(found)});
  }
  all.insert(all.end(), unfit.begin(), unfit.end());
  return all;
}

}  // namespace

void Writes::add(const Tensor& destination, const Tensor& value) {
  const Call call("copy", out(destination), {&value}, Call::AnyDevices());
  call.check_destination(value.shape(), destination.dtype());
  // Converting comes first, since a device may have no kernels.
  writes_.push_back({destination, moved(cast(value, destination.dtype()), destination.device())});
}

void Writes::commit() const {
  const NoGrad no_grad;
  for (const auto& [destination, value] : writes_) copy_(destination, value, current_op().site);
}

void assign_by_name(const nn::Parameters& destination, const nn::Parameters& source,
                    const std::vector<Detail>& context) {
  if (const std::vector<Detail> found = mismatches(destination, source); !found.empty()) {
    std::vector<Detail> details = with_site({});
    details.insert(details.end(), context.begin(), context.end());
    details.insert(details.end(), found.begin(), found.end());
    throw nn::ParameterError(current_op().name(),
                             "the parameters do not match, so none was written", details);
  }
  Writes writes;
  for (const auto& [name, tensor] : destination) writes.add(tensor, source.at(name));
  writes.commit();
}

}  // namespace strain::detail

void strain::nn::assign(const Parameters& destination, const Parameters& source, Site site) {
  using namespace detail;
  const Call call("assign", site, {});
  // A source can be another name's destination, as when two parameters are swapped.
  Parameters snapshot;
  for (const auto& [name, tensor] : source) {
    snapshot.add(name, tensor.opaque() != nullptr ? tensor
                       : tensor.device().is_cpu() ? copy_of(tensor, tensor.dtype())
                                                  : moved(tensor, Device()));
  }
  assign_by_name(destination, snapshot, {});
}

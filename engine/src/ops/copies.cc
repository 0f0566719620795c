#include "strain/ops/copies.h"

#include <algorithm>

#include "autograd/call.h"
#include "base/arithmetic.h"
#include "kernels/copy.h"
#include "strain/ops/binary.h"
#include "strain/ops/create.h"
#include "strain/ops/views.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

Tensor finish_copy(Call& call, const Tensor& copy) {
  if (call.records()) call.record([](const Tensor& g, std::size_t) { return g; });
  return call.finish(copy);
}

Tensor part_of(const Tensor& tensor, std::size_t dim, std::int64_t start, std::int64_t length) {
  return alias(tensor, narrowed(tensor.impl().layout, dim, start, length));
}

const Tensor& first_of(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) refuse<ValueError>("the list of tensors is empty");
  return tensors.front();
}

/// As in PyTorch, `cat` passes over a tensor of shape [0] whatever the others' shapes.
bool is_placeholder(const Tensor& tensor) { return tensor.shape() == Dims(0); }

/// Joins `pieces`, which are the call's inputs or reshaped views of them, with the shape of
/// `model`.
Tensor finish_join(Call& call, const std::vector<Tensor>& inputs, const std::vector<Tensor>& pieces,
                   const Tensor& model, std::size_t dim) {
  DType dtype = DType::kBool;
  Dims starts = 0;
  for (const Tensor& piece : pieces) {
    dtype = promote_types(dtype, piece.dtype());
    const std::int64_t length = is_placeholder(piece) ? 0 : piece.shape()[dim];
    if (length > kSaturated - starts.back()) refuse<ShapeError>("the sum of the sizes overflows");
    starts.push_back(starts.back() + length);
  }
  const Tensor joined = allocate(model.shape().replaced(dim, starts.back()), dtype, model.device());
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    copy_into(part_of(joined, dim, starts[i], starts[i + 1] - starts[i]), pieces[i]);
  }
  if (call.records()) {
    std::vector<Dims> shapes;
    shapes.reserve(inputs.size());
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
    call.record([=](const Tensor& g, std::size_t i) -> Tensor {
      return reshape(part_of(g, dim, starts[i], starts[i + 1] - starts[i]), shapes[i]);
    });
  }
  return call.finish(joined);
}

/// `shifts` has an entry for each dim, from 0 to its size.
Tensor rolled(const Tensor& input, const Dims& shifts) {
  Tensor from = input;
  for (std::size_t d = 0; d < shifts.size(); ++d) {
    if (shifts[d] == 0) continue;
    const std::int64_t rest = input.shape()[d] - shifts[d];
    const Tensor next = allocate(input.shape(), input.dtype(), input.device());
    copy_into(part_of(next, d, shifts[d], rest), part_of(from, d, 0, rest));
    copy_into(part_of(next, d, 0, shifts[d]), part_of(from, d, rest, shifts[d]));
    from = next;
  }
  return from;
}

Tensor triangle_of(const Tensor& input, std::int64_t diagonal, bool upper) {
  if (input.numel() == 0) return input;
  const auto positions = [&](std::int64_t dim) {
    return arange(input.size(dim), DType::kI64, input.device());
  };
  const Tensor edges =
      unsqueeze(positions(-2), 1) + std::clamp(diagonal, -input.size(-2), input.size(-1));
  return where(upper ? ge(positions(-1), edges) : le(positions(-1), edges), input, false);
}

Tensor triangle(const char* name, const Tensor& input, std::int64_t diagonal, bool upper,
                const Output& output) {
  Call call(name, output, {&input});
  if (input.dim() < 2)
    refuse<ShapeError>("the input needs at least 2 dims", {about("input", input)});
  if (call.records()) {
    call.record([=](const Tensor& g, std::size_t) { return triangle_of(g, diagonal, upper); });
  }
  return call.finish(triangle_of(input, diagonal, upper));
}

}  // namespace

Tensor clone(const Tensor& input, Site site) {
  Call call("clone", site, {&input});
  return finish_copy(call, copy_of(input, input.dtype()));
}

Tensor contiguous(const Tensor& input, Site site) {
  if (input.is_contiguous()) return input;
  Call call("contiguous", site, {&input});
  return finish_copy(call, copy_of(input, input.dtype()));
}

Tensor to(const Tensor& input, DType dtype, Site site) {
  if (input.dtype() == dtype) return input;
  Call call("to", site, {&input});
  return finish_copy(call, copy_of(input, dtype));
}

Tensor to(const Tensor& input, Device device, Site site) {
  if (input.device() == device) return input;
  Call call("to", site, {&input});
  return finish_copy(call, moved(input, device));
}

Tensor copy_(Destination self, const Tensor& source, Site site) {
  const Tensor& target = self.tensor();
  Call call("copy", in_place(self, site), {&target, &source}, Call::AnyDevices());
  if (!broadcasts_to(source.shape(), target.shape())) {
    refuse<ShapeError>("the source does not broadcast to the destination",
                       {about("destination", target), about("source", source)});
  }
  call.check_destination(target.shape(), target.dtype());
  if (call.records()) {
    call.record([](const Tensor& g, std::size_t i) { return i == 1 ? g : Gradient(); });
  }
  const Tensor from = may_overlap(source, target) ? copy_of(source, source.dtype()) : source;
  return call.finish_write(target.dtype(), [&] { copy_into(target, from); });
}

Tensor fill_(Destination self, Scalar value, Site site) {
  Call call("fill", in_place(self, site), {&self.tensor()});
  return call.finish_write(self.tensor().dtype(), [&] { fill(self.tensor(), value); });
}

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim, Output output) {
  Call call("cat", output, tensors);
  const auto real = std::find_if_not(tensors.begin(), tensors.end(), is_placeholder);
  const Tensor& model = real == tensors.end() ? first_of(tensors) : *real;
  const std::size_t d = existing_dim(model, dim);
  for (const Tensor& tensor : tensors) {
    if (is_placeholder(tensor)) continue;
    if (tensor.dim() != model.dim() || tensor.shape().erased(d) != model.shape().erased(d)) {
      refuse<ShapeError>(
          "the shapes differ outside the joined dim",
          {about("first", model), about("other", tensor), {"dim", std::to_string(d)}});
    }
  }
  return finish_join(call, tensors, tensors, model, d);
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim, Output output) {
  Call call("stack", output, tensors);
  const Tensor& first = first_of(tensors);
  const std::size_t d = wrap_dim(first, dim, true);
  std::vector<Tensor> pieces;
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() != first.shape()) {
      refuse<ShapeError>("the shapes differ", {about("first", first), about("other", tensor)});
    }
    pieces.push_back(unsqueeze(tensor, dim));
  }
  return finish_join(call, tensors, pieces, pieces.front(), d);
}

Tensor flip(const Tensor& input, const Dims& dims, Site site) {
  Call call("flip", site, {&input});
  const DimSet set = dim_set(input, dims);
  if (call.records()) call.record([=](const Tensor& g, std::size_t) { return flipped(g, set); });
  return call.finish(flipped(input, set));
}

Tensor roll(const Tensor& input, const Dims& shifts, const Dims& dims, Site site) {
  Call call("roll", site, {&input});
  if (shifts.size() != std::max<std::size_t>(dims.size(), 1)) {
    refuse<ShapeError>("there must be one shift for each dim",
                       {{"shifts", to_string(shifts)}, {"dims", to_string(dims)}});
  }
  const Dims shape = dims.empty() ? Dims(input.numel()) : input.shape();
  Dims forth = Dims::filled(shape.size(), 0);
  Dims back = forth;
  for (std::size_t i = 0; i < shifts.size(); ++i) {
    const std::size_t d = dims.empty() ? 0 : existing_dim(input, dims[i]);
    if (input.numel() == 0) continue;
    const std::int64_t shift = shifts[i] % shape[d];
    forth[d] += shift > 0 ? shift - shape[d] : shift;
    if (forth[d] < 0) forth[d] += shape[d];
    back[d] = (shape[d] - forth[d]) % shape[d];
  }
  const auto roll_by = [shape](const Tensor& tensor, const Dims& by) -> Tensor {
    return reshape(rolled(reshape(tensor, shape), by), tensor.shape());
  };
  if (call.records()) call.record([=](const Tensor& g, std::size_t) { return roll_by(g, back); });
  return call.finish(roll_by(input, forth));
}

Tensor tril(const Tensor& input, std::int64_t diagonal, Output output) {
  return triangle("tril", input, diagonal, false, output);
}

Tensor triu(const Tensor& input, std::int64_t diagonal, Output output) {
  return triangle("triu", input, diagonal, true, output);
}

}  // namespace strain

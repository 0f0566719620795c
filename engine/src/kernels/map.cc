#include "kernels/map.h"

#include <algorithm>
#include <array>

#include "kernels/copy.h"
#include "kernels/launch.h"
#include "kernels/loop.h"
#include "kernels/reduce.h"
#include "kernels/turned.h"
#include "strain/kernels/grain.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

constexpr std::size_t kMaxSources = Loop::kMaxArrays - 1;
constexpr std::int64_t kBlock = 256;

struct Block {
  alignas(64) std::byte bytes[kBlock * sizeof(double)];
};

/// How one source reaches the compute dtype.
struct Feed {
  DType dtype = DType::kF64;
  DType as = DType::kF64;
  Cell number;
};

struct Plan {
  Formula::Row formula;
  DType compute;
  DType result;
  std::size_t source_count;
  std::array<Feed, kMaxSources> feeds;

  void run(const Loop::Row& row) const {
    const std::int64_t item = size_of(compute);
    const auto is_ready = [&](DType dtype, std::int64_t step) {
      return dtype == compute && (step == item || row.count == 1);
    };
    std::array<Block, kMaxSources> staged;
    Block spare;
    std::array<const void*, kMaxSources> in{};

    bool needs_blocks = !is_ready(result, row.step[0]);
    for (std::size_t s = 0; s < source_count; ++s) {
      in[s] = row.data[s + 1];
      needs_blocks = needs_blocks || in[s] == nullptr || feeds[s].as != feeds[s].dtype ||
                     !is_ready(feeds[s].dtype, row.step[s + 1]);
    }
    if (!needs_blocks) return formula(row.data[0], in.data(), row.count);

    for (std::int64_t done = 0; done < row.count; done += kBlock) {
      const std::int64_t count = std::min(kBlock, row.count - done);
      for (std::size_t s = 0; s < source_count; ++s) {
        const Feed& feed = feeds[s];
        std::int64_t step = row.step[s + 1];
        if (step == 0 && done > 0) continue;  // The first block's copies of the value still serve.
        const std::byte* from = row.data[s + 1] ? row.data[s + 1] + done * step : feed.number.bytes;
        if (feed.as != feed.dtype) {
          converter(feed.dtype, feed.as)(spare.bytes, size_of(feed.as), from, step, count);
          from = spare.bytes;
          step = size_of(feed.as);
        } else if (is_ready(feed.dtype, step)) {
          in[s] = from;
          continue;
        }
        converter(feed.as, compute)(staged[s].bytes, item, from, step, count);
        in[s] = staged[s].bytes;
      }
      std::byte* to = row.data[0] + done * row.step[0];
      if (is_ready(result, row.step[0])) {
        formula(to, in.data(), count);
      } else {
        formula(spare.bytes, in.data(), count);
        converter(compute, result)(to, row.step[0], spare.bytes, item, count);
      }
    }
  }

  /// The sources before `first` need no turning.
  void run(Loop::Tile tile, std::size_t first = 0) const {
    while (first < source_count && !tile.is_crossed(first + 1)) ++first;
    if (first == source_count) return tile.for_each_row([this](const Loop::Row& row) { run(row); });
    const Turned source(tile, first + 1, feeds[first].dtype, feeds[first].dtype);
    run(tile, first + 1);
  }
};

Cell number_of(const Source& source, DType compute) {
  const Cell rounded = to_cell(source.value, source.as);
  if (source.as == compute) return rounded;
  Cell number;
  converter(source.as, compute)(number.bytes, 0, rounded.bytes, 0, 1);
  return number;
}

/// Runs the formula at once, if the tensors are small, on the CPU, and just as it takes them.
/// Planning a loop over those would cost more than the loop.
bool map_directly(const Tensor& out, Formula::Row formula, DType compute,
                  std::span<const Source> sources) {
  const std::int64_t count = out.numel();
  const auto is_ready = [&](const Tensor& tensor) {
    return tensor.dtype() == compute && tensor.numel() == count && tensor.is_contiguous();
  };
  if (count > std::min(kBlock, grain_size()) || !out.device().is_cpu() || !is_ready(out))
    return false;
  std::array<Block, kMaxSources> repeated;
  std::array<const void*, kMaxSources> in{};
  for (std::size_t s = 0; s < sources.size(); ++s) {
    const Source& source = sources[s];
    if (source.tensor == nullptr) {
      converter(compute, compute)(repeated[s].bytes, size_of(compute),
                                  number_of(source, compute).bytes, 0, count);
      in[s] = repeated[s].bytes;
    } else if (source.as == compute && is_ready(*source.tensor)) {
      in[s] = bytes_of(*source.tensor);
    } else {
      return false;
    }
  }
  formula(bytes_of(out), in.data(), count);
  return true;
}

}  // namespace

void map_into(const Tensor& out, const Formula& formula, DType dtype,
              std::span<const Source> sources) {
  const DType compute = compute_dtype(dtype);
  const Formula::Row row = compute == DType::kF32   ? formula.f32
                           : compute == DType::kF64 ? formula.f64
                                                    : formula.i64;
  if (map_directly(out, row, compute, sources)) return;
  Plan plan{row, compute, out.dtype(), sources.size(), {}};
  std::array<Loop::Array, Loop::kMaxArrays> arrays = {out};
  std::array<const Tensor*, kMaxSources> used{};
  for (std::size_t s = 0; s < sources.size(); ++s) {
    const Source& source = sources[s];
    Feed& feed = plan.feeds[s];
    used[s] = source.tensor;
    if (source.tensor != nullptr) {
      arrays[s + 1] = *source.tensor;
      feed.dtype = source.tensor->dtype();
      feed.as = source.as == compute ? feed.dtype : source.as;
    } else {
      feed.number = number_of(source, compute);
      feed.dtype = feed.as = compute;
    }
  }
  launch(out, {used[0], used[1], used[2], used[3]},
         [plan, loop = Loop(out.shape(), std::span(arrays).first(sources.size() + 1))] {
           const auto run = [&](const auto& part) { plan.run(part); };
           loop.is_crossed() ? loop.parallel_tiles(run) : loop.parallel(run);
         });
}

Tensor map(const Tensor& like, const Formula& formula, DType dtype,
           std::initializer_list<Source> sources) {
  Tensor out = allocate(like.shape(), dtype, like.device());
  map_into(out, formula, dtype, sources);
  return out;
}

bool any_of(const Source& source, const Formula& predicate) {
  if (source.tensor == nullptr) {
    const Tensor number = filled({}, source.value, source.as, Device());
    return any_of(number, predicate);
  }
  const Tensor hits = allocate(source.tensor->shape(), DType::kBool, source.tensor->device());
  map_into(hits, predicate, source.as, std::span(&source, 1));
  return read_number(reduce_all(hits, Reducer::kSum)).to_integer() != 0;
}

bool has_nan(const Tensor& tensor) {
  return is_floating(tensor.dtype()) && any_of(tensor, on_floats(kIsNan));
}

}  // namespace strain::detail

#pragma once

// From a Tensor to the expression that a user of xtensor would hold, and back.

// The headers moved into folders in 0.26.
#if __has_include(<xtensor/core/xtensor_config.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/misc/xsort.hpp>
#include <xtensor/views/xdynamic_view.hpp>
#include <xtensor/views/xindex_view.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xdynamic_view.hpp>
#include <xtensor/xindex_view.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xsort.hpp>
#endif

#include "fuzz/engines/xtensor/line_writer.h"
#include "fuzz/engines/xtensor/ops.h"
#include "fuzz/engines/xtensor/types.h"

namespace strain::fuzz::xtensor {

using Shape = xt::dynamic_shape<std::size_t>;
using Strides = xt::dynamic_shape<std::ptrdiff_t>;

template <typename To, typename From>
To sequence(const From& from) {
  To to(from.size());
  std::copy(from.begin(), from.end(), to.begin());
  return to;
}

inline xt::layout_type layout_of(Order order) {
  return order == Order::row_major      ? xt::layout_type::row_major
         : order == Order::column_major ? xt::layout_type::column_major
                                        : xt::layout_type::dynamic;
}

inline Order order_of(xt::layout_type layout) {
  return layout == xt::layout_type::row_major      ? Order::row_major
         : layout == xt::layout_type::column_major ? Order::column_major
                                                   : Order::dynamic;
}

/// Any tensor, as the type that `xt::strided_view` and `xt::transpose` give.
template <typename T>
auto view(const Tensor& x) {
  const auto size = static_cast<std::size_t>(x.elements);
  return xt::strided_view(
      xt::adapt(static_cast<T*>(x.storage), size, xt::no_ownership(), Shape({size})),
      sequence<Shape>(x.shape()), sequence<Strides>(x.layout.strides), x.layout.offset,
      layout_of(x.order));
}

/// A dense tensor as a container, whose layout is part of its type.
template <typename T, xt::layout_type L>
auto container(const Tensor& x) {
  return xt::adapt<L>(static_cast<T*>(x.storage) + x.layout.offset, x.count(), xt::no_ownership(),
                      sequence<Shape>(x.shape()));
}

/// `xt::adapt` with strides takes as many elements as the shape has, wherever the strides lead.
inline bool is_adaptable(const Tensor& x) { return x.layout.offset + x.count() <= x.elements; }

template <typename T>
auto strided_container(const Tensor& x) {
  return xt::adapt(static_cast<T*>(x.storage) + x.layout.offset, x.count(), xt::no_ownership(),
                   sequence<Shape>(x.shape()), sequence<Strides>(x.layout.strides));
}

/// For the ops in which containers have paths of their own. Calls `visitor` with a container if `x`
/// is dense and of type double, and otherwise with a view.
template <typename T, typename Visitor>
Tensors with_expression(const Tensor& x, const Visitor& visitor) {
  if constexpr (std::is_same_v<T, double>) {
    using enum xt::layout_type;
    if (x.order == Order::row_major) return visitor(container<T, row_major>(x));
    if (x.order == Order::column_major) return visitor(container<T, column_major>(x));
  }
  return visitor(view<T>(x));
}

/// A strided view of `base`, with the strides, offset and order that xtensor has worked out.
template <typename View>
Tensor seen_as(Tensor base, const View& result) {
  base.layout.shape = sequence<Ints>(result.shape());
  base.layout.strides = sequence<Ints>(result.strides());
  base.layout.offset = static_cast<std::int64_t>(result.data_offset());
  base.order = order_of(result.layout());
  return base;
}

/// Takes over a container that xtensor has made, with the strides and order that it has.
template <typename Container>
Tensor adopt(Container result) {
  const auto owner = std::make_shared<Container>(std::move(result));
  return {owner,
          owner->data(),
          static_cast<std::int64_t>(owner->storage().size()),
          {kDType<typename Container::value_type>, sequence<Ints>(owner->shape()),
           sequence<Ints>(owner->strides())},
          order_of(owner->layout())};
}

/// `xt::xarray<T> result = e`.
template <typename E>
Tensor evaluate(const E& e) {
  return adopt(xt::xarray<typename E::value_type>(e));
}

enum class Aliasing : std::uint8_t {
  excluded,  ///< `xt::noalias(destination) = e`
  allowed,   ///< `destination = e`, which costs four times as much to compile
};

/// Assigns `e` to the call's destination. If there is none of its dtype and shape, it gives a new
/// tensor, by the same instantiation.
template <Aliasing kAliasing = Aliasing::excluded, typename E>
Tensors deliver(const Call& call, const E& e) {
  using T = typename E::value_type;
  const Ints shape = sequence<Ints>(e.shape());
  const Tensor* given = destination_of(call);
  Tensors results;
  if (given == nullptr || given->dtype() != kDType<T> || given->shape() != shape) {
    given = &results.emplace_back(allocate(kDType<T>, shape));
  }
  auto destination = view<T>(*given);
  if constexpr (kAliasing == Aliasing::allowed) {
    destination = e;
  } else {
    xt::noalias(destination) = e;
  }
  return results;
}

/// The row of an op. `function` takes the call and a zero of the type in which it computes.
template <typename Set, typename Function>
Op op(std::string_view name, Function /*function*/, Printer printer) {
  return {name, Set::has,
          [](const Call& call) {
            return Set::visit(call.compute,
                              [&](auto zero) -> Tensors { return Function()(call, zero); });
          },
          printer};
}

}  // namespace strain::fuzz::xtensor

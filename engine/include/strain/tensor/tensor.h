#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "strain/base/dims.h"
#include "strain/base/dtype.h"
#include "strain/base/error.h"
#include "strain/memory/device.h"

namespace strain {

/// An op, and where the user called it.
struct Origin {
  const char* op = "";
  Site site;
  bool in_place = false;

  /// The op's name, with a trailing underscore for its in-place form.
  std::string name() const { return op + std::string(in_place ? "_" : ""); }
};

/// "transpose at metrics.cc:20".
std::string to_string(const Origin& origin);

/// A tensor from a file that the engine cannot hold, such as one of I16 or of 65 dims.
struct OpaqueTensor {
  /// These are as the file gives them.
  std::string name;
  std::string dtype;
  std::vector<std::uint64_t> shape;
  std::vector<std::byte> bytes;
  /// Whether the engine has the dtype, so that the shape is what it cannot hold.
  bool has_engine_dtype = false;
};

namespace detail {

class Node;
class Storage;
struct TensorImpl;

/// Where a tensor's elements lie in its storage, counted in elements.
struct Layout {
  Dims shape;
  Dims strides;
  std::int64_t offset = 0;
};

/// What autograd knows about a tensor. Only the autograd layer reads it.
struct History {
  std::shared_ptr<Node> node;
  std::shared_ptr<TensorImpl> base;  // Of a view: the tensor, itself no view, that it came from.
  std::shared_ptr<Node> memory;  // Of a base that was written through a view: its whole storage.
  std::uint64_t epoch = 0;       // Recorded writes. A view's node holds while its base agrees.
  bool untracked = false;        // A view made while gradients were off.
};

/// Whose memory a tensor is over. A view takes it from its input.
enum class Memory : std::uint8_t { kOwn, kOutside, kReadOnly };

struct TensorImpl {
  /// Over `placed`, which has `count` elements.
  TensorImpl(std::shared_ptr<Storage> memory, const Layout& placed, std::int64_t count, DType type,
             Device where, const Origin& made_by);
  /// Row-major, over the whole of new memory.
  TensorImpl(std::shared_ptr<Storage> memory, const Dims& shape, std::int64_t count, DType type,
             Device where, const Origin& made_by);

  std::shared_ptr<Storage> storage;
  Layout layout;
  std::int64_t numel;
  DType dtype;
  bool is_contiguous;
  bool is_allocated;  // It came from the second constructor.
  Memory memory_kind = Memory::kOwn;
  Device device;
  Origin rank_origin;
  Origin layout_origin;
  History history;
};

}  // namespace detail

/// A cheap handle to a strided array. Copies of a handle are the same tensor, and `const` protects
/// the handle, not the elements. A tensor's shape, strides, dtype and device never change. There is
/// no null tensor: absence is a std::optional, and using a moved-from handle throws ValueError.
///
/// Any number of threads may read one tensor. A write must not run beside another use of the same
/// elements, nor a write that autograd records beside any use of the same storage.
class Tensor {
 public:
  explicit Tensor(std::shared_ptr<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  /// A handle that can be copied, described and saved. Any other use throws, and names the tensor.
  explicit Tensor(OpaqueTensor contents);

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;

  /// Assignment points the handle at another tensor, and writes no element. So it does not compile
  /// on a temporary: for `select(x, 0, 0) = t`, write `copy_(select(x, 0, 0), t)`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  void operator=(const Tensor& use_copy_instead) && = delete;

  DType dtype() const { return impl().dtype; }
  Device device() const { return impl().device; }
  const Dims& shape() const { return impl().layout.shape; }
  std::int64_t dim() const { return static_cast<std::int64_t>(shape().size()); }
  std::int64_t numel() const { return impl().numel; }

  /// The size of one dim, counted from the end if negative. Throws ShapeError if there is none.
  std::int64_t size(std::int64_t dim, Site site = Site::current()) const;

  /// Strides and the offset are in elements, and never negative.
  const Dims& strides() const { return impl().layout.strides; }
  std::int64_t storage_offset() const { return impl().layout.offset; }

  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return impl().is_contiguous; }

  /// Whether it is over memory that DLPack marked read-only. Every write to it throws ValueError.
  bool is_read_only() const { return impl().memory_kind == detail::Memory::kReadOnly; }

  /// Null unless the engine cannot hold this tensor. It is valid while the handle lives.
  const OpaqueTensor* opaque() const;

  bool is_same(const Tensor& other) const { return handle() == other.handle(); }
  bool shares_storage(const Tensor& other) const { return impl().storage == other.impl().storage; }

  /// How many times the storage has been written in place, through this tensor or any view.
  std::uint64_t version() const;

  /// The op that last changed the number of dims, and the op that chose the strides.
  const Origin& rank_origin() const { return impl().rank_origin; }
  const Origin& layout_origin() const { return impl().layout_origin; }

  /// Borrows the elements of a contiguous CPU tensor of T's dtype, and throws for any other. The
  /// span is valid while the storage lives, so a temporary does not lend one.
  template <Element T>
  std::span<const T> data(Site site = Site::current()) const& {
    return {static_cast<const T*>(borrow(kDTypeOf<T>, {"data", site})), length()};
  }
  template <Element T>
  void data(Site site = Site::current()) const&& = delete;

  /// As `data`, for writing. It counts as one in-place write, which autograd does not record.
  template <Element T>
  std::span<T> mutable_data(Site site = Site::current()) const& {
    return {static_cast<T*>(borrow_to_write(kDTypeOf<T>, {"mutable_data", site})), length()};
  }
  template <Element T>
  void mutable_data(Site site = Site::current()) const&& = delete;

  /// The address of the first element, in the memory of the tensor's device, for any layout. It is
  /// borrowed like `data`. For a tensor with no elements it is where the storage starts.
  const void* address() const&;
  void address() const&& = delete;

  /// The engine's own access to the representation, outside the compatibility promise.
  detail::TensorImpl& impl() const { return *handle(); }
  const std::shared_ptr<detail::TensorImpl>& handle() const {
    if (!impl_) refuse_use();
    return impl_;
  }

 private:
  [[noreturn]] void refuse_use() const;
  std::size_t length() const { return static_cast<std::size_t>(numel()); }
  void* borrow(DType as, const Origin& origin) const;
  void* borrow_to_write(DType as, const Origin& origin) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// "f32 [2,3]", followed by the strides and the device where they are not the usual ones. It takes
/// an opaque tensor too.
std::string describe(const Tensor& tensor);

}  // namespace strain

#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace strain {

/// The most dims that a tensor can have.
inline constexpr std::size_t kMaxRank = 64;

/// A list of sizes, strides or dims. A short one needs no allocation. One integer converts to a
/// list of one.
class Dims {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  Dims() = default;
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Dims(T value) : size_(1), inline_{static_cast<std::int64_t>(value)} {}
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values)) {}
  Dims(const std::vector<std::int64_t>& values) : Dims(std::span(values)) {}
  Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  // With no move operations, a moved-from list keeps its contents.
  Dims(const Dims& other) { assign(other); }
  Dims& operator=(const Dims& other) & {
    if (this != &other) assign(other);
    return *this;
  }

  /// `count` copies of `value`.
  static Dims filled(std::size_t count, std::int64_t value) {
    Dims dims;
    while (dims.size() < count) dims.push_back(value);
    return dims;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* data() { return size_ > kInline ? spilled_->data() : inline_; }
  const std::int64_t* data() const { return size_ > kInline ? spilled_->data() : inline_; }
  iterator begin() { return data(); }
  iterator end() { return data() + size_; }
  const_iterator begin() const { return data(); }
  const_iterator end() const { return data() + size_; }
  std::int64_t& operator[](std::size_t i) { return data()[i]; }
  std::int64_t operator[](std::size_t i) const { return data()[i]; }
  std::int64_t& back() { return data()[size_ - 1]; }
  std::int64_t back() const { return data()[size_ - 1]; }

  void push_back(std::int64_t value) {
    if (size_ < kInline) {
      inline_[size_++] = value;
    } else {
      spill(value);
    }
  }

  /// The entries in [first, last).
  Dims slice(std::size_t first, std::size_t last) const {
    return std::span(data() + first, last - first);
  }
  /// A copy with `value` put in before position `i`.
  Dims inserted(std::size_t i, std::int64_t value) const;
  /// A copy without position `i`.
  Dims erased(std::size_t i) const;
  /// A copy with `value` at position `i`.
  Dims replaced(std::size_t i, std::int64_t value) const;

  friend bool operator==(const Dims& a, const Dims& b) {
    bool same = a.size() == b.size();
    for (std::size_t i = 0; same && i < a.size(); ++i) same = a[i] == b[i];
    return same;
  }

 private:
  static constexpr std::size_t kInline = 6;

  void spill(std::int64_t value);
  void copy_spilled(const Dims& other);

  void assign(const Dims& other) {
    if (other.size_ > kInline) {
      copy_spilled(other);
    } else {
      for (std::size_t i = 0; i < kInline && i < other.size_; ++i) inline_[i] = other.inline_[i];
    }
    size_ = other.size_;
  }

  std::size_t size_ = 0;
  std::int64_t inline_[kInline] = {};
  std::unique_ptr<std::vector<std::int64_t>> spilled_;
};

/// "[2,3]".
std::string to_string(const Dims& dims);

}  // namespace strain

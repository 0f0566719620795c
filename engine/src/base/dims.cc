#include "strain/base/dims.h"

namespace strain {

void Dims::spill(std::int64_t value) {
  if (size_ == kInline)
    spilled_ = std::make_unique<std::vector<std::int64_t>>(inline_, inline_ + kInline);
  spilled_->push_back(value);
  ++size_;
}

void Dims::copy_spilled(const Dims& other) {
  spilled_ = std::make_unique<std::vector<std::int64_t>>(*other.spilled_);
}

Dims Dims::inserted(std::size_t i, std::int64_t value) const {
  Dims dims = slice(0, i);
  dims.push_back(value);
  for (; i < size_; ++i) dims.push_back((*this)[i]);
  return dims;
}

Dims Dims::erased(std::size_t i) const {
  Dims dims = slice(0, i);
  while (++i < size_) dims.push_back((*this)[i]);
  return dims;
}

Dims Dims::replaced(std::size_t i, std::int64_t value) const {
  Dims dims = *this;
  dims[i] = value;
  return dims;
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (const std::int64_t value : dims) {
    if (text.size() > 1) text += ',';
    text += std::to_string(value);
  }
  return text + "]";
}

}  // namespace strain

#pragma once

// Names the memory that kernels work on, and declares the tensors and maps over it.

#include <map>
#include <memory>
#include <string>

#include "fuzz/engines/eigen/kernels.h"
#include "fuzz/output/export/code.h"

namespace strain::fuzz::eigen {

/// "float", "Eigen::half".
std::string_view type_of(DType dtype);

/// How a kernel sees a Dense.
struct Seen {
  DType dtype;
  /// In Eigen's order.
  Ints dims;
  bool is_row_major = false;
};

class Variables {
 public:
  /// If it `marks`, new tensors are filled, so that an element that is left unwritten shows.
  Variables(exporting::Code& code, bool marks) : code_(code), marks_(marks) {}

  /// `whole` is the memory of the tensor `name`. It is declared at its first use, unless `pointer`
  /// is an expression for it.
  void add(const Dense& whole, const std::string& name, const std::string& pointer = "");
  /// Memory that was never added is a temporary, as large as the parts that are shown here.
  void show(const Dense& part);

  /// The name of a tensor or a map, which is declared unless it has been.
  std::string tensor(const Dense& dense, const Seen& seen);
  std::string pointer(const Dense& dense);

 private:
  struct Block {
    const std::byte* start = nullptr;
    std::int64_t elements = 0;
    std::string name = {};
    std::string pointer = {};
    bool name_is_taken = false;
    /// By their declarations, less the name.
    std::map<std::string, std::string> maps = {};
  };

  std::string next_name(Block& block);

  exporting::Code& code_;
  bool marks_;
  std::map<std::shared_ptr<void>, Block, std::owner_less<>> blocks_;
};

}  // namespace strain::fuzz::eigen

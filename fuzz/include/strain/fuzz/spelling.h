#pragma once

// How an adapter has its reproducers written in the engine's own calls. docs/export.md has an
// example. This header is C++17, as some engines' headers are.

#include <cstdint>
#include <map>
#include <string>

#include "strain/fuzz/arguments.h"

namespace strain::fuzz {

enum class Dialect : std::uint8_t { cpp, python };

/// All that a reproducer needs besides the calls that Adapter::spell gives. Most members are
/// patterns, in which Strain replaces each `$word`. `$x` is a tensor's name. A finding that needs a
/// pattern which is empty gets a reproducer that calls the adapter instead.
struct Spelling {
  /// The includes or imports, and any helper functions. In Python, a `def` or a `class` that
  /// follows two blank lines is left out of a reproducer that does not use it.
  std::string head;
  /// The command is `c++ FLAGS repro.cc -o repro LIBRARIES`, and a shell reads it. Both may use
  /// $PREFIX, which is where the engine is installed.
  std::string flags = "-std=c++17";
  std::string libraries;
  /// The type of exception with which the engine refuses a call. Empty for any.
  std::string refusal;
  /// What stands for `$dtype` and `$read_dtype`.
  std::map<DType, std::string> dtypes;

  // Expressions.

  /// A tensor of `$dtype` with `$rank` dims, `$shape`, `$strides` and `$offset`, over the `$count`
  /// elements at the pointer `$data`. A half is its bits there. In Python `$data` is a list.
  std::string tensor;
  /// The same, for a tensor that requires grad.
  std::string leaf;
  /// Otherwise those are copies, and a stray write into one cannot be seen at `$data`.
  bool borrows = true;
  /// A copy of the gradient of `$x`, or zeros of `$dtype` if it has none.
  std::string grad;
  /// The elements of `$x` in row-major order, as a list or a std::vector of `$type`. That is float,
  /// double or int64_t, which the engine calls `$read_dtype`.
  std::string elements;
  /// Each a list, or a C++ range, of integers. Strides count elements.
  std::string shape;
  std::string strides;
  /// A pointer to the first element of `$x`, or in Python that as a number.
  std::string address;
  /// The name of the dtype of `$x` as programs spell it, such as "f32".
  std::string dtype;

  // Statements. But for `backward`, an empty one means that there is nothing to do.

  /// The first and the last.
  std::string start;
  std::string end;
  /// For one thread, and for a `$count` above one.
  std::string one_thread;
  std::string threads;
  /// From `$x`, with the flag `$retain` and a `$cotangent`, which is `{}` or `None` if there is
  /// none.
  std::string backward;
  /// Lets go of `$x`.
  std::string drop;
  /// These start and end a whole run, whose `$outputs` are names between commas.
  std::string defer;
  std::string evaluate;

  /// In Python, in place of those two: the whole run's lines become a function, which takes the
  /// declared tensors and gives a tuple. This expression compiles it, under the name `$program`.
  std::string compile;

  /// The statement for a `clear_cache` line.
  std::string clear_cache;

  // In Python alone, since in C++ Strain places the memory at `$data` itself.

  /// An expression for a tensor of `$dtype` and one dim over all of the buffer `$data`, with no
  /// copy. Only an engine that takes huge tensors needs it.
  std::string flat;
  /// A statement that moves the storage of the new tensor `$x`, so that it ends at a guard page.
  /// Without it, a reproducer of a stray access may pass.
  std::string guard;
};

/// Source text that reads back with the same type and bits: "true", "3", "3.0", "{2, 3}". In C++ it
/// may need <cmath> and <cstdint>.
std::string source_of(const Scalar& value, Dialect dialect);
std::string source_of(const Ints& integers, Dialect dialect);

}  // namespace strain::fuzz

#pragma once

// How a kernel can fail a call.

#include "fuzz/checking/case.h"
#include "fuzz/finding/severity.h"
#include "fuzz/oracle/compare.h"

namespace strain::fuzz::checking {

enum class Fault : std::uint8_t {
  value,
  /// Outside the reference's own rounding, and within that of other algebra.
  slight_value,
  shape,
  dtype,
  result_count,
  changed_input,
  stray_write,
  stray_read,
  /// A stray write beside memory that the kernel has allocated.
  overrun,
  unrepeatable,
  refusal,
  crash,
  sanitizer,
  hang,
};

Severity severity_of(Fault fault);

struct Failure {
  Fault fault;
  std::string title;
  std::vector<Detail> details = {};

  // What a test needs to show it.
  /// An expression for the tensor, and its slot if it has one.
  std::string tensor = {};
  std::optional<std::size_t> slot = {};
  /// The wrong element, or the right shape.
  Ints index = {};
  Interval right = {};
  /// That of the tensor, or the right one.
  DType dtype = DType::f32;
  /// The expressions for the tensors that the kernel returned.
  std::vector<std::string> results = {};
  Filled filled = {};
  /// For a stray access: it was before the tensor's storage.
  bool is_before = false;
  /// For a result that differs between two runs: it holds what it held before each.
  bool is_unwritten = false;
};

/// For a call that did not return. Throws std::runtime_error where Strain itself has failed.
Failure failure_of_ending(const Reply& reply, const Filled& filled);

/// For a changed byte of a tensor that the kernel may not write, or between the elements of one
/// that it may.
std::optional<Failure> find_wrong_write(const Reply& reply, const Filled& filled);

}  // namespace strain::fuzz::checking

#pragma once

// Values as source text that reads back with the same bits. Each function adds to `code` the
// includes and the helpers that its text needs, and writes in its dialect.

#include <string>
#include <vector>

#include "fuzz/model/format.h"
#include "fuzz/output/export/code.h"

namespace strain::fuzz::exporting {

/// The standard C++ type that holds `dtype`: float for the halves too, and uint8_t for bool.
std::string_view holder_of(DType dtype);
/// The C++ type in which checks read `dtype`: float up to f32, double, or int64_t.
std::string_view reading_of(DType dtype);

/// One element: "3", "0.1f", "-0.0", "NAN", "INT64_MIN". A bool is 0 or 1.
std::string literal(Real value, DType dtype, Code& code);
/// An attribute, which keeps its category: "true", "3", "3.0".
std::string literal(const Scalar& scalar, Code& code);
/// "{2, 3}", or "[2, 3]".
std::string literal(const Ints& integers, Code& code);

/// Any number of elements, compactly. In Python it is a list. In C++ it initialises a
/// std::vector of `holder_of(dtype)`: a few are a braced list, and more are an expression.
std::string literal(const std::vector<Real>& values, DType dtype, Code& code);

}  // namespace strain::fuzz::exporting

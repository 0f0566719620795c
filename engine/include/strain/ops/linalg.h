#pragma once

// Linear algebra on a float matrix, or a batch of them in the last two dims. Each op computes in
// f64 on the host, and rounds once.

#include "strain/tensor/tensor.h"

namespace strain {

/// The x with a × x = b, where `b` is a matrix for each of the batch. A pivot of zero is a
/// ValueError.
Tensor solve(const Tensor& a, const Tensor& b, Site site = Site::current());
Tensor inv(const Tensor& a, Site site = Site::current());

/// Reads one triangle of `a`. With `unitriangular` it takes the diagonal for ones.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool unitriangular = false,
                        Site site = Site::current());

Tensor det(const Tensor& a, Site site = Site::current());

/// The lower factor, from the lower triangle. Throws ValueError unless `a` is positive definite.
Tensor cholesky(const Tensor& a, Site site = Site::current());

// The rest have no gradient, and throw AutogradError for an operand that needs one.

struct QR {
  Tensor q;
  Tensor r;
};
/// For [m,n], `q` is [m,k] and `r` is [k,n], where k is the lesser of m and n.
QR qr(const Tensor& a, Site site = Site::current());

struct SVD {
  Tensor u;
  Tensor s;
  Tensor vh;
};
/// `u` is [m,k], `s` descends and `vh` is [k,n]. An element that is not finite is a ValueError.
SVD svd(const Tensor& a, Site site = Site::current());

struct Eigenpairs {
  Tensor values;
  Tensor vectors;
};
/// Of the symmetric matrix with that lower triangle, which must be finite. The values ascend, and
/// the vectors are columns.
Eigenpairs eigh(const Tensor& a, Site site = Site::current());

}  // namespace strain

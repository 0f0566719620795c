#pragma once

// The formulas over one lane that reductions and nn ops share.

#include "fuzz/model/math.h"

namespace strain::fuzz {

Real largest_finite_size(const Numbers& items);

/// In the precision of the engine's accumulators.
Number mean_of(const Math& m, const Numbers& items);

/// `total` is the sum of `a` and `b`. Where the engine regroups sums, either term may first meet
/// that of a later line, and be rounded with it.
Number regrouped(const Math& m, const Number& total, const Number& a, const Number& b);

/// The sum of a layer's products, and of its bias unless that is null. It may add to `terms`.
Number sum_with_bias(const Math& m, Numbers& terms, const Number* bias);

/// Replaces each item by its distance from the mean, and gives the sum of their squares.
Number center(const Math& m, Numbers& items);

/// The root of what cannot be negative, though its bound may reach below zero.
Number root_of(const Math& m, const Number& x);

/// log(sum(exp(item))).
Number logsumexp_of(const Math& m, const Numbers& items);
/// The same up to each item, where an engine may take in one item at a time.
void logcumsumexp_in_place(const Math& m, Numbers& items);
void softmax_in_place(const Math& m, Numbers& items);
void log_softmax_in_place(const Math& m, Numbers& items);

}  // namespace strain::fuzz

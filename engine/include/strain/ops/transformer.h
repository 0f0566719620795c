#pragma once

// Attention and rotary embedding. They take floats, all of one dtype.

#include <optional>

#include "strain/tensor/tensor.h"

namespace strain {

/// softmax(scale × query × keyᵀ + mask) × value. The query is [B,H,L,E], the key [B,G,S,E] and the
/// value [B,G,S,V], where G is H, or with `enable_gqa` divides it. The scale is 1/√E by default.
///
/// `attn_mask` broadcasts to [B,H,L,S]. A bool mask is true for the keys that a query sees. With
/// `is_causal`, query i sees no key after key i. A query that sees no key gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask = std::nullopt,
                                    bool is_causal = false,
                                    std::optional<double> scale = std::nullopt,
                                    bool enable_gqa = false, Site site = Site::current());

/// Turns pair i in row l of [...,L,E] by the angle (offset + l) × base^(-2i/E). The pair is
/// elements i and i + E/2, or if `interleaved` elements 2i and 2i + 1.
Tensor rope(const Tensor& input, std::int64_t offset = 0, double base = 10000,
            bool interleaved = false, Site site = Site::current());

}  // namespace strain

"""Correct kernels in PyTorch, each with a backward of its own.

A forward gives the result. A backward takes the result's gradient and then the inputs.
"""

import math

import torch

BLOCK = 32


def wide(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def softmax(x):
    return torch.exp(wide(x) - torch.logsumexp(wide(x), -1, keepdim=True)).to(x.dtype)


def softmax_backward(dy, x):
    y = softmax(wide(x))
    return ((y * (dy - (dy * y).sum(-1, keepdim=True))).to(x.dtype),)


def rms_scale(x, eps):
    return 1 / torch.sqrt(torch.einsum("bn,bn->b", x, x) / x.shape[1] + eps)[:, None]


def rms_norm(x, w, eps):
    return (wide(x) * rms_scale(wide(x), eps)).to(x.dtype) * w


def rms_norm_backward(dy, x, w, eps):
    scale = rms_scale(wide(x), eps)
    normal, scaled = x * scale, wide(dy) * w
    dx = scale * (scaled - normal * (scaled * normal).mean(-1, keepdim=True))
    dw = torch.zeros_like(wide(w))
    for top in range(0, x.shape[0], BLOCK):
        dw += (dy * normal)[top : top + BLOCK].sum(0)
    return dx.to(x.dtype), dw.to(w.dtype)


def standardise(x, eps):
    """The variance is taken about the first element, and corrected."""
    moved = x - x[:, :1]
    centred = moved - moved.mean(-1, keepdim=True)
    inverse = (centred.square().mean(-1, keepdim=True) + eps) ** -0.5
    return centred * inverse, inverse


def layer_norm(x, w, b, eps):
    return torch.addcmul(wide(b), standardise(wide(x), eps)[0], wide(w)).to(x.dtype)


def layer_norm_backward(dy, x, w, b, eps):
    normal, inverse = standardise(wide(x), eps)
    weighted = wide(dy) * w
    along = (weighted * normal).mean(-1, keepdim=True)
    dx = (weighted - weighted.mean(-1, keepdim=True) - normal * along) * inverse
    return dx.to(x.dtype), (dy * normal).sum(0).to(w.dtype), wide(dy).sum(0).to(b.dtype)


def swiglu(x):
    gate, value = wide(x).chunk(2, -1)
    return (gate / (1 + torch.exp(-gate)) * value).to(x.dtype)


def swiglu_backward(dy, x):
    gate, value = wide(x).chunk(2, -1)
    opening = torch.sigmoid(gate)
    slope = opening * (1 + gate * (1 - opening))
    return (torch.cat([dy * value * slope, dy * gate * opening], -1).to(x.dtype),)


def causal_scores(q, k, start):
    keys = k[:, start : start + BLOCK]
    scores = (wide(q) / math.sqrt(q.shape[2])) @ wide(keys).mT
    rows, columns = torch.arange(q.shape[1]), start + torch.arange(keys.shape[1])
    return scores.masked_fill(columns > rows[:, None], -math.inf)


def attend(q, k, v):
    """The weights are rounded to the inputs' dtype before they meet the values."""
    top = torch.full_like(wide(q)[..., :1], -math.inf)
    total, mixed = torch.zeros_like(top), torch.zeros_like(wide(q))
    for start in range(0, k.shape[1], BLOCK):
        scores = causal_scores(q, k, start)
        new_top = torch.maximum(top, scores.amax(-1, keepdim=True))
        weights, fade, top = torch.exp(scores - new_top), torch.exp(top - new_top), new_top
        total = total * fade + weights.sum(-1, keepdim=True)
        mixed = mixed * fade + wide(weights.to(v.dtype)) @ wide(v[:, start : start + BLOCK])
    return mixed / total, top + total.log()


def attention(q, k, v):
    return attend(q, k, v)[0].to(q.dtype)


def attention_backward(dy, q, k, v):
    mixed, log_total = attend(q, k, v)
    delta = (dy * mixed).sum(-1, keepdim=True)
    dq, dk, dv = (torch.zeros_like(mixed) for _ in range(3))
    for start in range(0, k.shape[1], BLOCK):
        tile = slice(start, start + BLOCK)
        weights = torch.exp(causal_scores(q, k, start) - log_total)
        dv[:, tile] = weights.mT @ wide(dy)
        ds = weights * (wide(dy) @ wide(v[:, tile]).mT - delta) / math.sqrt(q.shape[2])
        dq += ds @ wide(k[:, tile])
        dk[:, tile] = ds.mT @ wide(q)
    return dq.to(q.dtype), dk.to(k.dtype), dv.to(v.dtype)


def cross_entropy(x, target):
    picked = wide(x).gather(1, target.clamp(min=0)[:, None])[:, 0]
    return torch.where(target == -100, 0, torch.logsumexp(wide(x), 1) - picked).to(x.dtype)


def cross_entropy_backward(dy, x, target):
    dx = softmax(wide(x))
    dx[torch.arange(len(x)), target.clamp(min=0)] -= 1
    return (torch.where(target[:, None] == -100, 0, dx * dy[:, None]).to(x.dtype),)

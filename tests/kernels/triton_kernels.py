"""Correct kernels in Triton. With TRITON_INTERPRET=1 they run on the CPU."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, y, n, row_stride, column_stride, block: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, block)
    places = x + row * row_stride + columns * column_stride
    values = tl.load(places, mask=columns < n, other=-float("inf")).to(tl.float32)
    powers = tl.exp2((values - tl.max(values, 0)) * 1.4426950408889634)
    tl.store(y + row * n + columns, powers * (1 / tl.sum(powers, 0)), mask=columns < n)


def softmax(x):
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    if y.numel():
        softmax_rows[(len(x),)](x, y, x.shape[1], *x.stride(), triton.next_power_of_2(x.shape[1]))
    return y


@triton.jit
def rms_norm_rows(x, w, y, n, row_stride, eps, block: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, block)
    values = tl.load(x + row * row_stride + columns, mask=columns < n, other=0).to(tl.float32)
    weights = tl.load(w + columns, mask=columns < n).to(tl.float32)
    root = tl.sqrt(tl.sum(values * values, 0) / n + eps)
    tl.store(y + row * n + columns, values / root * weights, mask=columns < n)


def rms_norm(x, w, eps):
    x, w = x if x.stride(1) == 1 else x.contiguous(), w.contiguous()
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    if y.numel():
        block = triton.next_power_of_2(x.shape[1])
        rms_norm_rows[(len(x),)](x, w, y, x.shape[1], x.stride(0), eps, block)
    return y


@triton.jit
def swiglu_blocks(x, y, n, count, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    gates = x + at // n * 2 * n + at % n
    gate = tl.load(gates, mask=at < count).to(tl.float32)
    value = tl.load(gates + n, mask=at < count).to(tl.float32)
    tl.store(y + at, gate * value / (1 + tl.exp(-gate)), mask=at < count)


def swiglu(x):
    y = torch.empty(len(x), x.shape[1] // 2, dtype=x.dtype, device=x.device)
    if y.numel():
        swiglu_blocks[(triton.cdiv(y.numel(), 1024),)](
            x.contiguous(), y, y.shape[1], y.numel(), 1024
        )
    return y

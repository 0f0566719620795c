"""A library of three kernels on NumPy arrays, which stands for yours."""

from typing import Any

import numpy as np


def relu(x: Any) -> Any:
    return np.where(x < 0, 0, x).astype(x.dtype)


def sigmoid(x: Any) -> Any:
    return np.asarray(1 / (1 + np.exp(-x)))


def softmax(x: Any, axis: int) -> Any:
    if x.size == 0:
        return x.copy()
    terms = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(terms / terms.sum(axis, keepdims=True))

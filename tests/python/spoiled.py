"""PyTorch, with the first element of each line's last result changed."""

from strain.engines.torch import Torch


class Spoiled(Torch):
    in_place_ops = out_ops = {}
    has_gradients = False

    def apply(self, call, tensors):
        *others, last = super().apply(call, tensors)
        flat = last.reshape(-1).clone()
        flat[:1] = flat[:1].double() == 0
        return (*others, flat.reshape(last.shape))

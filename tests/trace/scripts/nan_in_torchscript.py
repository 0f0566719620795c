import torch


@torch.jit.script
def standardise(x):
    centred = x - x.mean()
    scaled = centred / x.std()  # cause
    return scaled + 1


weight = torch.ones(4, requires_grad=True)
standardise(weight * 2).sum().backward()

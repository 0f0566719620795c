import torch

layer = torch.nn.Linear(1, 2)
time = torch.rand(3, 1, requires_grad=True)
centred = time.data - 0.5  # cause
torch.autograd.grad(layer(centred).sum(), time)

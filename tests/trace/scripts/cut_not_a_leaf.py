import torch

weight = torch.randn(3, requires_grad=True)
weight = weight * 0.1  # cause
(weight * torch.ones(3)).sum().backward()
step = 0.1 * weight.grad

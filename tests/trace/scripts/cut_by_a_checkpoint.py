import torch
from torch.utils.checkpoint import checkpoint

body, head = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)
hidden = checkpoint(body, torch.ones(2, 3), use_reentrant=True)  # cause
head(hidden).sum().backward()
print([each.grad.norm() for each in body.parameters()])

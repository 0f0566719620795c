import torch
from torch import nn

layer = nn.Linear(4, 4)
hidden = layer(torch.randn(3, 4))
hidden += 1
gate = torch.sigmoid(hidden)
first = gate[:, 0]
first.mul_(2)  # cause
gate.sum().backward()

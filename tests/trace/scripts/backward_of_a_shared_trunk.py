import torch
from torch import nn

trunk, other = nn.Linear(2, 3), nn.Linear(2, 1)
features = trunk(torch.ones(4, 2)).tanh()
first, second = features.sum(), features.square().sum()
features.mean().backward(retain_graph=True)
first.backward()  # cause
other(torch.ones(2)).sum().backward()
second.backward()

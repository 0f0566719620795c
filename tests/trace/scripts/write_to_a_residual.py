import torch
from torch import nn

first, second = nn.Linear(4, 4), nn.Linear(4, 4)
x = first(torch.randn(3, 4))
x = torch.relu_(x)
y = torch.relu(second(x))
y += x  # cause
y.sum().backward()

import torch
from torch import nn

left, right, head = nn.Linear(4, 8), nn.Linear(4, 8), nn.Linear(16, 2)
x = torch.randn(5, 4)
both = torch.cat([left(x), right(x)])  # cause
both = torch.relu(both)
head(both)

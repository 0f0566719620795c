import torch
from torch import nn

layer = nn.Linear(3, 3)
mask = torch.full((3, 3), float("-inf")).triu(1)
weights = (layer(torch.ones(3, 3)) + mask).softmax(-1)
logs = weights.log()  # cause
loss = -(weights * logs).sum()
loss.backward()
print(loss.item())

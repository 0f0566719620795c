import torch
from torch import nn

cell = nn.RNNCell(2, 3)
state = torch.zeros(1, 3)
for _ in range(2):
    state = cell(torch.ones(1, 2), state)
    loss = state.square().sum()
    loss.backward()  # cause

import torch
from torch import nn

model = nn.Linear(4, 1)
losses = []
for _ in range(3):
    loss = model(torch.randn(4)).square().sum()
    losses.append(loss.item())  # cause
    print(model.weight.norm().item())
torch.tensor(losses).mean().backward()

import torch
from torch import nn

encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
features = encoder(torch.ones(2, 4))
logged = features.detach().mean()
features = torch.from_numpy(features.detach().numpy() * 2)  # cause
head(features).sum().backward()
print(encoder.weight.grad.norm())

import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(4, 3)
scores = model(torch.randn(5, 4))
print(scores.detach().mean().item())
picked = scores.argmax(dim=1)  # cause
F.mse_loss(picked.float(), torch.zeros(5)).backward()

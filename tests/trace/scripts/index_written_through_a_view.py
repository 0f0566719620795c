import torch
import torch.nn.functional as F
from torch import nn

labels = torch.randint(3, (4, 5))
labels[0, :2] = -100
labels[:, -1] = -1  # cause
F.cross_entropy(nn.Linear(2, 3)(torch.ones(20, 2)), labels.view(-1))

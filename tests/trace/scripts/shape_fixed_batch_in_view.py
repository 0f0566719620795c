import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

head = nn.Linear(16, 3)
for (x,) in DataLoader(TensorDataset(torch.randn(10, 4, 4)), batch_size=4):
    flat = x.view(4, -1)  # cause
    flat = torch.relu(flat)
    head(flat)

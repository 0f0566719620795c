import torch

for count in (3, 1):
    x = torch.ones(count, 5, 1, 2)
    x = x.squeeze()  # cause
    x = x + 1
    batch, length, width = x.shape

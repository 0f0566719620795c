import numpy as np
import torch
from torch import nn

table = np.ones((8, 3), dtype=np.float32)
table[5, 1] = np.nan
data = torch.from_numpy(table)  # cause
model = nn.Linear(3, 1)
for rows in torch.arange(8).split(4):
    loss = model(data[rows]).square().mean()
    if not torch.isfinite(loss):
        raise RuntimeError("the run has diverged")
    loss.backward()

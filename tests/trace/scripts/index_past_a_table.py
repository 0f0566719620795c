import torch
from torch import nn

embed = nn.Embedding(10, 4)
tokens = torch.arange(10).repeat(2)
tokens = tokens + 1  # cause
tokens = torch.cat([torch.zeros(4, dtype=torch.long), tokens]).view(-1, 4)
for row in tokens:
    embed(row.clone())

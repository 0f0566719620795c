import torch
import torch.nn.functional as F
from torch import nn

embed, head = nn.Embedding(20, 8), nn.Linear(8, 3)
tokens, labels = torch.randint(20, (4, 6)), torch.randint(3, (4,))
pooled = embed(tokens).mean(dim=0)  # cause
scores = head(torch.tanh(pooled))
F.cross_entropy(scores, labels)

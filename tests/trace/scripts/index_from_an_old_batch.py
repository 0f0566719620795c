import torch

labels = torch.arange(400) // 100  # cause
batches = labels.split(2)
table = torch.ones(3)
for batch in batches:
    table[batch]

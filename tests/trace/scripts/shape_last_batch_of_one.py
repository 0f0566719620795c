import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

encoder, head = nn.Linear(4, 6), nn.Linear(6, 3)
data = TensorDataset(torch.randn(9, 1, 4), torch.randint(3, (9,)))
for x, y in DataLoader(data, batch_size=4):
    hidden = encoder(x)
    hidden = hidden.squeeze()  # cause
    scores = head(torch.relu(hidden))
    scores.log_softmax(dim=1).gather(1, y[:, None])

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        return self.second(self.first(x).relu())


model = Model()
with torch.no_grad():
    scores = model(torch.ones(2, 4))  # cause
scores.square().mean().backward()

"""Looks up a token that the table lacks, on the device that it is given."""

import sys

import torch

device = sys.argv[1]
embed = torch.nn.Embedding(10, 4).to(device)
tokens = torch.arange(10) + 1  # cause
hidden = embed(tokens.to(device))
print(hidden.relu().sum().item())

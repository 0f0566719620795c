import torch

x = torch.randn(2, 6, 16)
heads = x.view(2, 6, 4, 4).transpose(1, 2)
mixed = (heads @ heads.transpose(-1, -2)).softmax(-1) @ heads
mixed = mixed.transpose(1, 2)  # cause
scaled = torch.tanh(mixed * 0.5)
scaled.view(2, 6, 16)

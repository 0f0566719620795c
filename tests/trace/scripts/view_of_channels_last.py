import torch
from torch import nn

conv = nn.Conv2d(3, 8, 3)
images = torch.randn(4, 8, 8, 3)
images = images.permute(0, 3, 1, 2)  # cause
features = torch.relu(conv(images))
features.view(4, -1)

import torch

points = torch.ones(3, 2, requires_grad=True)
squares = (points[:, None] - points).square().sum(-1)
distances = squares.sqrt()  # cause
(distances * 2).mean().backward()
print(points.grad)

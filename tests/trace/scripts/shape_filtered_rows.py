import torch

for rows in ([1.0, 2.0, 3.0], [1.0, -2.0, 3.0]):
    x = torch.tensor(rows)
    target = torch.ones_like(x)
    kept = x[x > 0]  # cause
    prediction = kept * 2
    (prediction - target).sum()

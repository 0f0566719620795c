import torch

with torch.no_grad():
    errors = torch.ones(4) - torch.ones(4)
    scaled = errors / errors.abs().max()  # cause
    validation_loss = scaled.square().mean()
print(f"{validation_loss:.3f}")

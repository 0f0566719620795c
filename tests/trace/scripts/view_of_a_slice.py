import torch

logits = torch.randn(8, 4, 10).transpose(0, 1).contiguous()
shifted = logits[:, :-1]  # cause
same = shifted[:, :, :]
same.view(-1, 10)

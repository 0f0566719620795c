"""The reported top-k accuracy, on real PyTorch. Run it with `strain trace -- python script.py`."""

import torch


def count_hits(scores, labels, k):
    _, predicted = scores.topk(k, dim=1)
    predicted = predicted.t()  # cause
    correct = predicted.eq(labels.view(1, -1).expand_as(predicted))
    return correct[:k].view(-1).sum().item()


torch.manual_seed(0)
scores, labels = torch.randn(128, 10), torch.randint(10, (128,))
for k in (1, 5):
    print(f"top-{k}: {count_hits(scores, labels, k)} of 128")

"""It meets errors, NaN and unwritten memory on purpose."""

import gc
import weakref

import torch

try:
    torch.ones(2, 3).t().view(-1)
except RuntimeError as error:
    print(str(error)[:27])
scratch = torch.empty(1000)
scratch.fill_(float("nan"))
scratch[:2] = 1
print(
    scratch.nansum().item(), scratch[:2].sum().item(), torch.eye(2).to_sparse() @ torch.ones(2, 1)
)

weight = torch.zeros(3, requires_grad=True)
hidden = weight.exp()
watcher = weakref.ref(hidden)
storage = torch.multiprocessing.reductions.StorageWeakRef(hidden.storage())
gc.disable()
del hidden
print(watcher() is None, storage.expired())

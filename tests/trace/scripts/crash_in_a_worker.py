import ctypes

import torch
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, at):
        ctypes.string_at(8, 4)  # cause
        return torch.ones(3)


for _ in DataLoader(Samples(), num_workers=1):
    pass

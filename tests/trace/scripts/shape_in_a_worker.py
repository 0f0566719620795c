import torch
from torch.utils.data import DataLoader, Dataset


class Clips(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, at):
        clip = torch.ones(5 if at == 6 else 4, 3)  # cause
        return clip * 2


for _ in DataLoader(Clips(), batch_size=4, num_workers=2):
    pass

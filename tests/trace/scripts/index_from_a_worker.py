import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, at):
        label = torch.tensor(at // 2)  # cause
        return torch.ones(3), label


if __name__ == "__main__":
    for x, y in DataLoader(Samples(), 2, num_workers=1, multiprocessing_context="spawn"):
        F.cross_entropy(x, y.long())

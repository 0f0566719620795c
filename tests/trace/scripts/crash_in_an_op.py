import mmap
import tempfile

import torch

with tempfile.TemporaryFile() as file:
    file.truncate(1 << 16)
    table = torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=torch.float32)
    file.truncate(0)
    rows = table.view(-1, 16)
    print(rows.cumsum(0))  # cause

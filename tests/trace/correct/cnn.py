import copy
import io

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 4, 3),
    nn.BatchNorm2d(4),
    nn.ReLU(inplace=True),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Dropout(0.1),
    nn.Linear(36, 3),
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
data = TensorDataset(torch.randn(18, 1, 8, 8), torch.randint(3, (18,)))
for x, y in DataLoader(data, batch_size=4, shuffle=True, num_workers=2):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    schedule.step()
    print(loss.item())
saved = io.BytesIO()
torch.save(copy.deepcopy(model).state_dict(), saved)
print(len(saved.getvalue()))

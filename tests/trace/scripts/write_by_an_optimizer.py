import torch
from torch import nn

maker, critic = nn.Linear(2, 4), nn.Linear(4, 1)
optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
fake = maker(torch.randn(5, 2))
maker_loss = -critic(fake).mean()
critic(fake.detach()).mean().backward()
optimizer.step()  # cause
maker_loss.backward()

import torch
from torch import nn

graphs = []
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters())
compiled = torch.compile(model, fullgraph=True)
for _ in range(3):
    optimizer.zero_grad()
    loss = compiled(torch.randn(4, 8)).square().mean()
    loss.backward()
    optimizer.step()
    print(loss.item())


@torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
def with_a_break(x):
    x = x.sin()
    print("between")
    return x.cos()


print(with_a_break(torch.ones(2)), with_a_break(torch.zeros(2)), len(graphs))

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
embed, head = nn.Embedding(20, 16), nn.Linear(16, 20)
body = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)
weights = [*embed.parameters(), *body.parameters(), *head.parameters()]
optimizer = torch.optim.AdamW(weights)
tokens, causal = torch.randint(20, (3, 6)), torch.full((6, 6), float("-inf")).triu(1)
for _ in range(3):
    optimizer.zero_grad()
    loss = F.cross_entropy(head(body(embed(tokens), causal)).flatten(0, 1), tokens.flatten())
    loss.backward()
    nn.utils.clip_grad_norm_(weights, 1)
    optimizer.step()
    print(loss.item())
body.eval()
with torch.inference_mode():
    padding = torch.arange(6) >= torch.tensor([[6], [4], [2]])
    print(body(embed(tokens), src_key_padding_mask=padding).sum().item())

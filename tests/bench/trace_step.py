"""Trains a small transformer, and prints the mean step's milliseconds and the peak's MiB.

Usage: python trace_step.py WIDTH LENGTH BATCH STEPS
"""

import resource
import statistics
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn

width, length, batch, steps = map(int, sys.argv[1:])
torch.set_num_threads(1)
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
embed, body, head = nn.Embedding(256, width), nn.TransformerEncoder(layer, 2), nn.Linear(width, 256)
optimizer = torch.optim.AdamW([*embed.parameters(), *body.parameters(), *head.parameters()])
causal = nn.Transformer.generate_square_subsequent_mask(length)
seconds = []
for _ in range(steps):
    start = time.thread_time()
    tokens = torch.randint(256, (batch, length + 1))
    logits = head(body(embed(tokens[:, :-1]), causal))
    loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    seconds.append(time.thread_time() - start)
print(
    1000 * statistics.mean(seconds[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
)

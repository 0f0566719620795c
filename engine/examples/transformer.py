"""Saves a small transformer for transformer.cc, with its logits and the losses of ten steps.

Usage: python transformer.py FILE
"""

import json
import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

WORDS, WIDTH, HEADS, KEY_HEADS, BLOCKS = 256, 128, 4, 2, 2
HEAD = WIDTH // HEADS


def rope(x: Tensor) -> Tensor:
    frequencies = 10000 ** (torch.arange(HEAD // 2, dtype=x.dtype) / -(HEAD // 2))
    angles = torch.arange(x.shape[-2])[:, None] * frequencies
    a, b = x.chunk(2, -1)
    return torch.cat((a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()), -1)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.query, self.mix = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(WIDTH, KEY_HEADS * HEAD, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(WIDTH, 3 * WIDTH, bias=False) for _ in range(2))
        self.down = nn.Linear(3 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y = self.first_norm(x)
        q, k, v = (
            layer(y).unflatten(2, (-1, HEAD)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        heads = functional.scaled_dot_product_attention(
            rope(q), rope(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        y = self.second_norm(x)
        return x + self.down(functional.silu(self.gate(y)) * self.up(y))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.words(tokens))))


def save(tensors: dict[str, Tensor], path: Path) -> None:
    """In the safetensors format, without its package."""
    header, data = {}, b""
    for name, tensor in tensors.items():
        start = len(data)
        data += tensor.numpy().tobytes()
        dtype = "F64" if tensor.is_floating_point() else "I64"
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def main() -> None:
    torch.manual_seed(1)
    torch.set_default_dtype(torch.float64)
    model = Transformer()
    text = torch.randint(WORDS, (8, 65))
    saved = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    saved |= {"text": text, "logits": model(text[:, :-1]).detach()}
    adam = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    losses = []
    for _ in range(10):
        adam.zero_grad()
        loss = functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        adam.step()
        losses.append(loss.detach())
    save({**saved, "losses": torch.stack(losses)}, Path(sys.argv[1]))


if __name__ == "__main__":
    main()

"""The freed-buffer case against real PyTorch: freed_buffer.py DEVICE kept|freed.

A tensor of over 1 MiB starts a segment of the caching allocator, so a cudaFree of its pointer
succeeds, and takes the next tensor's memory with it.
"""

import ctypes
import sys

import torch

device, fate = sys.argv[1:]
image = torch.ones(513, 512, device=device)
output = image + 1
if device == "cuda" and fate == "freed":
    torch.cuda.synchronize()
    runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.split('.')[0]}")
    runtime.cudaFree(ctypes.c_void_p(image.data_ptr()))
assert output.cpu().sum().item() == 2 * 513 * 512

import numpy as np
import torch

noise = torch.from_numpy(np.ones((2, 3)))  # cause
x = torch.ones(2, 3) + noise
torch.nn.Linear(3, 1)(x)

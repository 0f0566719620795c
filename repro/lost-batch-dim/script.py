"""The reported GRU cell, on real PyTorch. Run it with `strain trace -- python script.py`."""

import torch


class Cell(torch.nn.Module):
    def __init__(self, inputs, hidden):
        super().__init__()
        self.from_input = torch.nn.Linear(inputs, 3 * hidden)
        self.from_state = torch.nn.Linear(hidden, 3 * hidden)

    def forward(self, x, state):
        input_gates = self.from_input(x)
        state_gates = self.from_state(state)
        input_gates = input_gates.squeeze()  # cause
        input_reset, input_update, input_new = input_gates.chunk(3, 1)
        state_reset, state_update, state_new = state_gates.chunk(3, 1)
        reset = torch.sigmoid(input_reset + state_reset)
        update = torch.sigmoid(input_update + state_update)
        new = torch.tanh(input_new + reset * state_new)
        return new + update * (state - new)


cell = torch.jit.script(Cell(3, 7))
for batch in (2, 1):
    print(f"batch {batch}: {list(cell(torch.ones(batch, 3), torch.zeros(batch, 7)).shape)}")

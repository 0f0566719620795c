import torch


class Root(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x.sqrt())
        return x.sqrt()

    @staticmethod
    def backward(context, gradient):
        return gradient / (2 * context.saved_tensors[0])  # cause


weight = torch.zeros(2, requires_grad=True)
Root.apply(weight * 2).sum().backward()

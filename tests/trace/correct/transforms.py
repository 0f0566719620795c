import torch

torch.manual_seed(0)
x = torch.randn(3)
print(torch.func.hessian(lambda t: t.logsumexp(0))(x).tolist())


@torch.jit.script
def normalised(t):
    return (t * 2).softmax(1)


try:
    normalised(x)
except RuntimeError as error:
    print(str(error).splitlines()[-1])

traced = torch.jit.trace(lambda t: t.tanh() * 2, x)
print(traced(x).tolist(), "prim::Constant" in str(traced.graph))

weight = torch.nn.Parameter(x.clone())
optimizer = torch.optim.SGD([weight], lr=0.1)
step = torch.compile(lambda: optimizer.step(), backend="eager")
weight.square().sum().backward()
step()
print(weight.tolist())

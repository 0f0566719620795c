"""Scores the check on the kernels of this folder. tests/bench/kernel_bench runs it.

faults [NAME...]   each planted fault, beside `assert_close` and `opcheck`
correct [NAME...]  each correct kernel, in each of its dtypes
speed              checked calls a second

A NAME is that of a fault, or the start of a kernel's, such as `triton/`.
"""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile

import suite
import torch

import strain

TORCH_DTYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f64": torch.float64,
}
PEER_SECONDS = 120


def by_assert_close(name, forward, backward, dtype):
    """Five random inputs of one shape, against the reference in f64, with default tolerances."""
    kernel = suite.differentiable(forward, backward) if backward else forward
    reference = suite.PROBLEMS[name.split("/")[1]].reference

    def floats_in(inputs):
        return [each for each in inputs if torch.is_tensor(each) and each.is_floating_point()]

    for _ in range(5):
        inputs = suite.usual_inputs(name, dtype)
        floats = {id(each) for each in floats_in(inputs)}
        exact = [each.double().clone() if id(each) in floats else each for each in inputs]
        for each in floats_in([*inputs, *exact]):
            each.requires_grad_(bool(backward))
        got, expected = kernel(*inputs), reference(*exact)
        torch.testing.assert_close(got, expected.to(dtype))
        if backward:
            weights = torch.randn_like(got)
            expected.backward(weights.double())
            got.backward(weights)
            for own, right in zip(floats_in(inputs), floats_in(exact), strict=True):
                torch.testing.assert_close(own.grad, right.grad.to(dtype))


def by_opcheck(name, forward, backward, dtype):
    inputs = suite.usual_inputs(name, dtype)
    kinds = [
        f"{'Tensor' if torch.is_tensor(each) else 'float'} a{k}" for k, each in enumerate(inputs)
    ]
    op = torch.library.custom_op(
        "score::kernel", forward, mutates_args=(), schema=f"({', '.join(kinds)}) -> Tensor"
    )
    op.register_fake(
        lambda *given: given[0].new_empty(suite.result_shape(name.split("/")[1], *given))
    )
    if backward:
        op.register_autograd(suite.gradients_by(backward), setup_context=suite.save_inputs)
        for each in inputs:
            if torch.is_tensor(each) and each.is_floating_point():
                each.requires_grad_()
    torch.library.opcheck(op, tuple(inputs))


def fails(peer, name, functions, dtype):
    """In a process of its own, so that a crash or a hang counts too."""

    def run():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        torch.manual_seed(0)
        peer(name, *functions, TORCH_DTYPES[dtype])

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join(PEER_SECONDS)
    process.kill()
    process.join()
    return process.exitcode != 0


def score_faults(names, folder, options, with_peers):
    peers = [by_assert_close, by_opcheck] if with_peers else []
    caught = dict.fromkeys(["strain.check", *(peer.__name__[3:] for peer in peers)], 0)
    # A peer counts only in the dtypes in which it passes the correct kernel.
    fair = {}
    for fault in names:
        kernel = suite.FAULTS[fault]["kernel"]
        try:
            suite.check(kernel, fault, folder, **options)
            line = "MISSED"
        except strain.Finding as finding:
            caught["strain.check"] += 1
            seconds = re.search(r"after (\S+) s", str(finding))[1]
            sizes = " ".join(f"{name}={size}" for name, size in finding.sizes.items())
            line = f"{seconds:>5} s  {finding.title}; {sizes}"
        marks = ""
        for peer in peers:
            if (peer, kernel) not in fair:
                correct = suite.load(kernel, None, folder)
                dtypes = suite.DTYPES[kernel.split("/")[0]][: 1 if peer is by_opcheck else None]
                fair[peer, kernel] = [
                    each for each in dtypes if not fails(peer, kernel, correct, each)
                ]
                if fair[peer, kernel] != dtypes:
                    print(f"({peer.__name__[3:]} passes {kernel} only in {fair[peer, kernel]})")
            faulty = suite.load(kernel, fault, folder)
            is_caught = any(fails(peer, kernel, faulty, each) for each in fair[peer, kernel])
            caught[peer.__name__[3:]] += is_caught
            marks += "yes  " if is_caught else "no   "
        print(f"{kernel.split('/')[0]:7}{fault:40}{marks}{line}", flush=True)
    for tool, count in caught.items():
        print(f"{tool}: {count} of {len(names)}")
    return caught["strain.check"] >= 0.95 * len(names) > 0


def score_correct(names, folder, options):
    alarms = 0
    for kernel in names:
        for dtype in suite.DTYPES[kernel.split("/")[0]]:
            try:
                report = suite.check(kernel, None, folder, dtypes=[dtype], **options)
                judged = re.search(r"judged: +(\S+)", report.text)[1]
                counts = f"{report.calls:8} calls, {report.marginal} marginal, {judged} judged"
                print(f"{kernel:22}{dtype:5}{counts}", flush=True)
            except (strain.Finding, strain.Inconclusive) as error:
                alarms += 1
                print(f"{kernel:22}{dtype:5}FAILED\n{error}", flush=True)
    return alarms == 0 < len(names)


def score_speed(folder, options):
    report = suite.check("c/rms_norm", None, folder, dtypes=["f32"], **options)
    print(f"from Python: {report.calls / report.seconds:.0f} checked calls a second")
    return True


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["faults", "correct", "speed"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--time", type=float, default=10)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peers", action="store_true")
    given = parser.parse_args()
    if given.device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    torch.set_num_threads(1)
    options = {"time": given.time, "seed": given.seed, "device": given.device}
    starts = tuple(given.names) or ("",)
    with tempfile.TemporaryDirectory() as folder:
        if given.what == "faults":
            names = [
                name
                for name, fault in suite.FAULTS.items()
                if name in starts or fault["kernel"].startswith(starts)
            ]
            return score_faults(names, folder, options, given.peers)
        if given.what == "correct":
            names = [name for name in suite.KERNELS if name.startswith(starts)]
            return score_correct(names, folder, options)
        return score_speed(folder, options)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

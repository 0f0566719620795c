"""`strain.check`, as a user of PyTorch or NumPy meets it."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import suite
import torch

import strain
from strain import Index, Out, Scalar, Size, Tensor

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
QUICK = {"time": 0.2, "seed": 1, "save": None}


def finding_of(kernel, reference, arguments, **options):
    # It ends at the first failure, however slow the machine is.
    with pytest.raises(strain.Finding) as error:
        strain.check(kernel, reference, arguments, **{**QUICK, "time": 60, **options})
    return error.value


def double(x):
    return x * 2


def float_at(tensor, place):
    address = tensor.data_ptr() if torch.is_tensor(tensor) else tensor.ctypes.data
    return ctypes.c_float.from_address(address + 4 * place)


def drops_tail(x):
    return x[:, : max(x.shape[1] // 8 * 8, min(x.shape[1], 8))].sum(1)


def row_sums(x):
    return x.sum(1)


def reads_one_more(x):
    return x * 2 + 0 * bool(len(x) and float_at(x, len(x)).value)


def writes_one_more(x, out):
    out[...] = x * 2
    if len(x) > 2:
        float_at(out, len(x)).value = 0


def ignores_strides(x):
    return torch.as_strided(x, x.shape, (1,)) * 2 if x.stride(0) > 1 else x * 2


def doubles_in_place(x):
    return x.mul_(2) if x.is_contiguous() else x * 2


def gives_f64(x):
    return x.double() * 2


def loses_a_dim(x):
    return (x * 2).squeeze()


def jitters(x):
    return x * 2 * (1 + 2**-23 * (os.urandom(1)[0] & 1))


def halves_the_gradient(x):
    return x + x.detach()


def refuses_five(x):
    assert len(x) != 5, "five is unlucky"
    return x * 2


PLAIN = {"layout": "contiguous"}
FAULTS = {
    "drops_tail": (row_sums, ["b n"], {}, "wrong value"),
    "reads_one_more": (double, ["n"], PLAIN, "reads past the end of x"),
    "writes_one_more": (double, ["n", Out("n")], PLAIN, "writes past the end of out"),
    "ignores_strides": (double, ["n"], {}, "NaN in place of a number"),
    "doubles_in_place": (double, ["n"], {}, "changes its input x"),
    "gives_f64": (double, ["n"], {}, "wrong dtype"),
    "loses_a_dim": (double, ["n"], {}, "wrong shape"),
    "jitters": (double, ["n"], {}, "the same call gives another result"),
    "halves_the_gradient": (double, ["n"], {"grad": True}, "wrong value in a gradient"),
    "refuses_five": (double, ["n"], {}, "refuses a call that the spec allows"),
}
IN_NUMPY = ["drops_tail", "reads_one_more", "writes_one_more", "loses_a_dim"]


def status_of_test(source, **replaced):
    """In a child, since a test of a stray read ends its process."""
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            names = {}
            exec(source, names)
            names.update(replaced)
            next(test for name, test in names.items() if name.startswith("test_"))()
            os._exit(0)
        except AssertionError:
            os._exit(1)
        finally:
            os._exit(2)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.parametrize(
    ("arrays", "name"),
    [*(("torch", name) for name in FAULTS), *(("numpy", name) for name in IN_NUMPY)],
)
def test_a_fault_is_found_and_its_test_fails_until_it_is_mended(arrays, name):
    reference, arguments, options, title = FAULTS[name]
    finding = finding_of(globals()[name], reference, arguments, arrays=arrays, **options)
    assert finding.title == title
    assert "strain" not in finding.test

    def mended(x, *out):
        for each in out:
            each[...] = reference(x)
        return reference(x)

    assert status_of_test(finding.test) == (-signal.SIGSEGV if "reads" in name else 1)
    assert status_of_test(finding.test, **{name: mended}) == 0


def test_a_finding_has_the_least_sizes_and_their_neighbours():
    finding = finding_of(drops_tail, row_sums, ["b n"], dtypes=[torch.float32, "bf16"])
    assert finding.sizes == {"b": 1, "n": 9}
    assert finding.severity == "wrong-result"
    assert "passes:   with n=8" in str(finding)
    assert pickle.loads(pickle.dumps(finding)).title == finding.title


@pytest.mark.parametrize("sizes", [range(8, 99, 8), [1, 8, 64], 16, Size(max=8), Size(multiple=8)])
def test_sizes_keep_a_kernel_to_what_it_takes(sizes):
    assert strain.check(drops_tail, row_sums, ["b n"], sizes={"n": sizes}, **QUICK).calls >= 50


def test_values_keep_to_their_spec():
    def kernel(x, mask, index, order, step, name):
        assert ((x >= 0.1) & (x <= 0.7)).all() and x.dtype == torch.bfloat16
        assert ((mask == 0) | (mask == -torch.inf)).all() and mask.data_ptr() % 64 == 0
        assert len(set(index.tolist())) == len(index) and index.dtype == torch.int32
        assert (order.diff() >= 0).all() and order.is_contiguous()
        assert step in (1, 2) and name == "text" and len(x) % len(index) == 0
        return x[index] * step

    arguments = [
        Tensor("n", "bf16", low=0.1, high=0.7),
        Tensor("n", choices=[0, -torch.inf], align=64),
        Index("m", "i32", below="n", order="distinct"),
        Tensor("m", order="sorted", layout="contiguous"),
        Scalar(1, 2),
        Scalar("text"),
    ]
    report = strain.check(
        kernel,
        lambda x, _, index, o, step, n: x[index] * step,
        arguments,
        where=lambda n, m: n % m == 0,
        **QUICK,
    )
    assert report.calls >= 50


def test_a_kernel_may_write_its_arguments():
    def both_in_place(x, total):
        total += x
        return total * 2

    strain.check(both_in_place, both_in_place, ["n", "n"], **QUICK)
    finding = finding_of(lambda x, total: (total + x) * 2, both_in_place, ["n", "n"])
    assert "total[0]" in str(finding)
    strain.check(lambda x: x.mul_(2), double, [Tensor("n", written=True)], **QUICK)
    assert (
        finding_of(lambda x: x.mul_(3), double, [Tensor("n", written=True)]).title == "wrong value"
    )
    assert "number of results" in finding_of(lambda x: None, double, ["n"]).title


@pytest.mark.parametrize("library", [torch, np])
def test_what_a_kernel_allocates_is_guarded(library):
    def kernel(extra):
        def run(x):
            y = library.empty_like(x)
            y[: len(x) + min(extra, 0)] = (x * 2)[: len(x) + min(extra, 0)]
            if extra > 0 and len(x):
                float_at(y, len(x) + 20).value = 1
            return y

        return run

    options = {"arrays": library.__name__, **PLAIN}
    strain.check(kernel(0), double, ["n"], **options, **QUICK)
    assert (
        finding_of(kernel(1), double, ["n"], **options).title
        == "writes outside a tensor that it allocates"
    )
    assert finding_of(kernel(-1), double, ["n"], **options).title == "an element is never written"


def test_a_crash_and_a_hang_are_findings():
    def crashes(x):
        return x * 2 if len(x) < 40 else ctypes.string_at(0)

    finding = finding_of(crashes, double, ["n"])
    assert (finding.title, finding.sizes) == ("crashes with SIGSEGV", {"n": 40})
    assert "in crashes" in str(finding)
    finding = finding_of(
        lambda x: time.sleep(999) if len(x) == 1 else x * 2, double, ["n"], timeout=2
    )
    assert finding.title == "hangs"


def test_tf32_needs_its_promise():
    def kernel(a, b):
        return torch.matmul(
            *((each.contiguous().view(torch.int32) & -8192).view(torch.float32) for each in (a, b))
        )

    assert finding_of(kernel, torch.matmul, ["m k", "k n"]).title == "wrong value"
    strain.check(kernel, torch.matmul, ["m k", "k n"], promises={"tf32": True}, **QUICK)


def test_threads_that_ran_before_the_check_do_not_hang_it():
    torch.set_num_threads(2)
    torch.ones(1 << 20).exp()
    strain.check(torch.exp, torch.exp, ["n"], sizes={"n": [3, 70000]}, timeout=30, **QUICK)


@pytest.mark.parametrize("options", [{"device": "cpu:0"}, {"spawn": True}])
def test_the_way_to_a_gpu_works_on_the_cpu(options):
    factor = 2
    strain.check(lambda x: x * factor, double, ["b n"], grad=True, **options, **QUICK)
    if "device" in options:
        finding = finding_of(writes_one_more, double, ["n", Out()], **PLAIN, **options)
        assert (finding.title, finding.sizes) == ("writes past the end of out", {"n": 3})


def test_a_custom_op_is_checked_with_its_backward():
    def custom_op(name, slope):
        op = torch.library.custom_op(
            f"tests::{name}", double, mutates_args=(), schema="(Tensor x) -> Tensor"
        )
        op.register_autograd(lambda ctx, gradient: gradient * slope)
        return getattr(torch.ops.tests, name)

    strain.check(custom_op("right", 2), double, ["b n"], grad=True, **QUICK)
    assert "gradient" in finding_of(custom_op("wrong", 3), double, ["b n"], grad=True).title


def test_a_saved_failure_is_tried_first(tmp_path):
    options = {"save": tmp_path / "a folder", "dtypes": ["f16"]}
    assert "by call" in str(finding_of(drops_tail, row_sums, ["b n"], **options))
    assert "by the saved case" in str(finding_of(drops_tail, row_sums, ["b n"], **options))
    (test,) = options["save"].glob("*.py")
    assert status_of_test(test.read_text()) == 1


def test_a_saved_failure_that_is_now_over_a_limit_is_passed_over(tmp_path):
    saved = finding_of(drops_tail, row_sums, ["b n"], save=tmp_path).sizes

    def too_long_there(x):
        for _ in range(10_001 if x.shape == (saved["b"], saved["n"]) else 0):
            x = x + 0
        return x.sum(1)

    assert "by call" in str(finding_of(drops_tail, too_long_there, ["b n"], save=tmp_path))


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ("n", {}, "call it as"),
        (["n", "n"], {}, "too many positional arguments"),
        (["n!"], {}, "'n!' is not a size"),
        ([("b", "n")], {}, "described by a tuple"),
        (["n"], {"sizes": {"m": 3}}, "sizes names 'm'"),
        (["n"], {"sizes": {"n": (1, 8)}}, "give a whole number, a list"),
        (["n"], {"sizes": {"n": Size(9, 3)}}, "has no value"),
        (["n"], {"sizes": {"n": 1 << 30}}, "over the limit"),
        (["n"], {"dtypes": ["f8"]}, "unknown dtype 'f8'"),
        (["n"], {"dtypes": []}, "dtypes is empty"),
        (["n"], {"layout": "dense"}, "choose one of"),
        (["n"], {"align": 3}, "power of two"),
        (["n"], {"time": 0}, "positive"),
        (["n"], {"where": lambda m: True}, "takes 'm'"),
        (["n"], {"promises": {"fast": True}}, "unknown promise 'fast'"),
        (["n"], {"arrays": "numpy", "grad": True}, "NumPy has no gradients"),
        ([Tensor("n", low=2, high=1)], {}, "no value from 2 to 1"),
        ([Index("n")], {}, "needs below="),
        ([Tensor("n", "i32")], {"grad": True}, "no result of the reference has one"),
        ([3.0], {}, "takes no tensor"),
    ],
)
def test_a_wrong_spec_is_named(arguments, options, cause):
    with pytest.raises(strain.SpecError, match=cause):
        strain.check(double, double, arguments, **{**QUICK, **options})


def test_an_out_of_another_shape_than_the_result_is_named():
    with pytest.raises(strain.SpecError, match="and the reference gives"):
        strain.check(writes_one_more, double, ["n", Out("n+1")], **QUICK)


def test_a_call_that_the_reference_refuses_too_is_no_finding():
    def halve(x):
        return torch.nn.functional.interpolate(x[None, None], size=3, mode="linear")

    assert (
        "the reference refuses"
        in strain.check(halve, halve, ["n"], sizes={"n": [0, 6]}, **QUICK).text
    )


def test_a_reference_that_throws_is_no_pass():
    with pytest.raises(strain.SpecError, match="the reference fails with n=5") as error:
        strain.check(double, refuses_five, ["n"], **{**QUICK, "time": 60})
    assert isinstance(error.value.__cause__, AssertionError)


def test_a_kernel_that_refuses_every_call_is_no_pass():
    with pytest.raises(strain.Inconclusive, match="(?s)refused every call.*ZeroDivisionError"):
        strain.check(lambda x: 1 / 0, double, ["n"], **QUICK)


def test_a_reference_that_hides_its_values_is_no_finding():
    def reference(x):
        hidden = []
        thread = threading.Thread(target=lambda: hidden.append(x * 2))
        thread.start()
        thread.join()
        return hidden[0]

    with pytest.raises(strain.Inconclusive, match="does not give what its own ops mean"):
        strain.check(double, reference, ["n"], **QUICK)


def test_ctrl_c_ends_the_check_and_its_child(tmp_path):
    script = f"""import os, strain, time
def kernel(x):
    with open({str(tmp_path / "pid")!r}, "w") as file:
        file.write(f"{{os.getpid()}}")
    os.kill(os.getppid(), 2)
    time.sleep(999)
strain.check(kernel, abs, ["n"], arrays="numpy", timeout=999)"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.stderr.endswith("KeyboardInterrupt\n")
    assert not Path("/proc", (tmp_path / "pid").read_text()).exists()


@pytest.mark.parametrize("name", [name for name in suite.KERNELS if "triton" not in name])
def test_a_correct_kernel_passes(name, tmp_path):
    assert suite.check(name, None, tmp_path, **QUICK).calls >= 50


# The first of each kernel. tests/kernels/score.py runs them all.
FIRST_FAULTS = {fault["kernel"]: name for name, fault in reversed(suite.FAULTS.items())}


@pytest.mark.parametrize("name", [name for name in suite.KERNELS if "triton" not in name])
def test_a_planted_fault_is_found(name, tmp_path):
    with pytest.raises(strain.Finding):
        suite.check(name, FIRST_FAULTS[name], tmp_path, **{**QUICK, "time": 60})


def test_every_planted_fault_applies(tmp_path):
    for name, fault in suite.FAULTS.items():
        assert suite.source_of(fault["kernel"].split("/")[0], name, tmp_path).exists()


def test_a_kernel_that_exits_has_refused_the_call():
    finding = finding_of(lambda x: sys.exit(3) if len(x) > 9 else x * 2, double, ["n"])
    assert (finding.severity, finding.sizes) == ("refusal", {"n": 10})


def test_a_hang_that_the_guards_cause_is_no_finding():
    # It stands for a kernel whose threads wait for Python's lock to allocate.
    def kernel(x):
        y = torch.empty(len(x))
        while len(x) > 9 and y.untyped_storage().nbytes() > y.nbytes:
            time.sleep(1)
        return y.copy_(x * 2)

    report = strain.check(kernel, double, ["n"], timeout=2, **QUICK)
    assert "skipped:  the margins" in report.text

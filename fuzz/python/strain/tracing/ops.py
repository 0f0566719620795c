"""What the tracer needs to know of each of PyTorch's ops."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from strain.tracing.versions import hide_from_dynamo

# These give elements of their operands, or constants, and so cannot make a value go wrong.
MOVERS = frozenset(
    """clone cat stack index index_select gather embedding where flip roll repeat tril triu relu
    _unsafe_view constant_pad_nd masked_select masked_fill index_put _index_put_impl scatter take
    copy _to_copy sort topk max min amax amin max_pool2d_with_indices _unique2 unique_dim neg abs
    select_backward slice_backward threshold_backward zeros ones zero zeros_like ones_like
    new_zeros new_ones rand randn rand_like randn_like bernoulli set""".split()
)
# Of those, these take a number or convert, and can.
_STILL_CHECKED = frozenset("masked_fill scatter constant_pad_nd copy _to_copy set".split())
# Through these, data comes in from NumPy, a list or a file.
ENTRIES = frozenset({"lift_fresh", "set"})
_BATCH_NORMS = ("native_batch_norm", "cudnn_batch_norm")


class Op(NamedTuple):
    name: str
    """Without the underscore of an in-place form."""
    title: str = ""
    run: Callable[[Any, Any], Any] | None = None
    names: Sequence[str] = ()
    defaults: Sequence[Any] = ()
    tensors: Sequence[int] = ()
    """The arguments that may hold tensors or a storage."""
    written: Sequence[int] = ()
    is_view: bool = False
    is_checked: bool = False
    """Whether finite operands may give a result that is not."""
    is_blank: bool = False
    """Its result holds whatever lay in the memory."""
    overload: Any = None

    @property
    def takes_no_values(self) -> bool:
        return self.name.endswith("_like") or self.name.startswith("new_")

    def named(self, args: Sequence[Any], kwargs: Any) -> dict[str, Any]:
        given = dict(zip(self.names, self.defaults, strict=True))
        return given | dict(zip(self.names, args, strict=False)) | (kwargs or {})


UNSEEN = Op("unseen", "made outside the trace")
REREAD = Op("reread", "written through a view")
OPTIMIZER = Op("optimizer", "optimizer.step", written=(0,))

# By the address of the overload, whose own hash is slow.
known: dict[int, Op] = {}


def _named_in_stacks(overload: Any, name: str) -> Callable[[Any, Any], Any]:
    """After a crash, the frame of this function tells the command which op was running."""
    call = overload._op

    def run(args: Any, kwargs: Any) -> Any:
        return call(*args, **kwargs)

    run.__code__ = run.__code__.replace(co_name=name, co_qualname=name)
    hide_from_dynamo(run.__code__)
    return run


def learn(overload: Any) -> Op | None:
    """None for an op such as torch.cond, which takes functions."""
    schema = getattr(overload, "_schema", None)
    if schema is None:
        return None
    title = schema.name.partition("::")[2]
    name = title if title.endswith("__") else title.removesuffix("_")
    arguments = list(enumerate(schema.arguments))
    kinds = ("Tensor", "Storage")
    tensors = [at for at, each in arguments if any(kind in str(each.type) for kind in kinds)]
    written = [at for at, each in arguments if each.alias_info and each.alias_info.is_write]
    # The schema does not say that these update the running statistics.
    written += [3, 4] if name in _BATCH_NORMS else []
    aliases = not written and any(each.alias_info for _, each in arguments)
    is_view = (aliases and name != "lift_fresh") or name == "_unsafe_view"
    is_blank = "empty" in name or name == "resize"
    is_harmless = is_view or is_blank or (name in MOVERS and name not in _STILL_CHECKED)
    op = known[id(overload)] = Op(
        name,
        title,
        _named_in_stacks(overload, schema.name),
        [each.name for _, each in arguments],
        [each.default_value for _, each in arguments],
        tensors,
        written,
        is_view,
        not is_harmless,
        is_blank,
        overload,
    )
    return op

"""The ops `jvp_*` and `hvp_*`, for an engine whose `jvp` and `vjp` take functions, as JAX's do."""

from collections.abc import Mapping
from dataclasses import replace

from strain.call import Call, Row


def _primal(call: Call, row: Row, dtypes: Mapping[str, str], names: Mapping[int, str]) -> str:
    """The op's own expression, with those names for some of its operands."""
    order = 1 if call.op.startswith("jvp_") else 2
    operands = (each._replace(name=names.get(k, each.name)) for k, each in enumerate(call.operands))
    own = replace(
        call,
        op=call.op[4:],
        operands=tuple(operands)[:-order],
        attributes={k: v for k, v in call.attributes.items() if k not in ("along", "wrt")},
        results=call.results if order == 1 else (call[-2],),
    )
    return own.fill(row, dtypes) if isinstance(row, str) else row(own)


def with_derivatives(
    ops: Mapping[str, Row], dtypes: Mapping[str, str], module: str, copy: str = ""
) -> dict[str, Row]:
    """`ops` and their derivatives. `copy` follows each, where the engine may give a view."""

    def forward(call: Call) -> str:
        along = call.attributes["along"]
        body = _primal(call, ops[call.op[4:]], dtypes, {along: "varied"})
        return f"{module}.jvp(lambda varied: {body}, ({call[along]},), ({call[-1]},))[1]{copy}"

    def second(call: Call) -> str:
        along, wrt = call.attributes["along"], call.attributes["wrt"]
        body = _primal(call, ops[call.op[4:]], dtypes, {wrt: "wanted", along: "varied"})
        point, cotangent = (
            "wanted" if k == wrt else call[k] for k in (along, len(call.operands) - 2)
        )
        first = f"{module}.vjp(lambda varied: {body}, {point})[1]({cotangent})[0]"
        return f"{module}.vjp(lambda wanted: {first}, {call[wrt]})[1]({call[-1]})[0]{copy}"

    return {
        **ops,
        **{f"jvp_{op}": forward for op in ops},
        **{f"hvp_{op}": second for op in ops},
    }

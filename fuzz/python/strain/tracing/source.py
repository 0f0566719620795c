"""Reads the user's source: the names in a line, and the statements around it."""

import ast
import functools
import linecache
import re
from collections.abc import Iterator, Mapping
from typing import Any

from strain.tracing.sites import Owner, Site, owners

_NO_GRAD = re.compile(r"no_grad|inference_mode|set_grad_enabled")


@functools.lru_cache(maxsize=64)
def statements_of(file: str) -> list[ast.stmt]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        # The file has been edited since it was loaded, so it says nothing of this run.
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def around(site: Site) -> list[ast.stmt]:
    """The statements that hold the line, the innermost first."""
    holding = (n for n in statements_of(site.file) if n.lineno <= site.line <= (n.end_lineno or 0))
    return list(holding)[::-1]


def _head(statement: ast.stmt) -> list[ast.AST]:
    """Without the statements inside it."""
    blocks = (ast.stmt, ast.ExceptHandler, ast.match_case)
    return [each for each in ast.iter_child_nodes(statement) if not isinstance(each, blocks)]


def expressions_at(site: Site) -> list[ast.AST]:
    """Those of the line's statement. For a `raise`, also the condition that led to it."""
    statements = around(site)
    is_guarded = len(statements) > 1 and isinstance(statements[1], ast.If)
    count = 2 if is_guarded and is_deliberate(site) else 1
    return [each for statement in statements[:count] for each in _head(statement)]


def text_at(site: Site) -> str:
    """Of those expressions, with no comments."""
    return "".join(map(ast.unparse, expressions_at(site)))


def is_deliberate(site: Site) -> bool:
    """Whether the line is a check of the script's own."""
    return any(isinstance(each, ast.Raise | ast.Assert) for each in around(site)[:1])


def lines_of(site: Site) -> range:
    """All the lines of the statement, less its body."""
    nodes = [node for each in expressions_at(site) for node in ast.walk(each)]
    lines = [getattr(node, key, site.line) for node in nodes for key in ("lineno", "end_lineno")]
    return range(min(lines, default=site.line), max(lines, default=site.line) + 1)


def names_at(site: Site, context: type[ast.expr_context]) -> list[str]:
    nodes = (node for each in expressions_at(site) for node in ast.walk(each))
    return [node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is context]


def look_up(node: ast.AST, names: Mapping[str, Any]) -> Any:
    """The value of an expression such as `self.w` or `batch["x"]`, or None. It makes no call."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Attribute):
        owner = look_up(node.value, names)
        own = getattr(owner, "__dict__", {})
        for members in (
            own,
            *(own.get(key, {}) for key in ("_parameters", "_buffers", "_modules")),
        ):
            if node.attr in members:
                return members[node.attr]
    if isinstance(node, ast.Subscript):
        owner, key = look_up(node.value, names), look_up(node.slice, names)
        modules = getattr(owner, "__dict__", {}).get("_modules")
        if modules is not None:
            owner = list(modules.values()) if isinstance(key, int) else modules
        if isinstance(owner, dict) and isinstance(key, int | str):
            return dict.get(owner, key)
        if isinstance(owner, list | tuple) and isinstance(key, int) and 0 <= key < len(owner):
            return owner[key]
    return None


def in_order(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """Every node under these, from left to right."""
    for node in nodes:
        yield node
        yield from in_order(list(ast.iter_child_nodes(node)))


def switch_off(site: Site) -> Site | None:
    """The `with` or the decorator that turns gradients off around the line."""
    for statement in around(site):
        nodes: list[ast.expr] = list(getattr(statement, "decorator_list", []))
        if isinstance(statement, ast.With):
            nodes = [item.context_expr for item in statement.items]
        for node in nodes:
            if _NO_GRAD.search(ast.unparse(node)):
                return Site(site.file, node.lineno)
    return None


def only_line(pattern: str) -> Site | None:
    """The one simple statement that matches, in the user's files that have run an op."""
    files = [file for file, owner in list(owners.items()) if owner is Owner.USER]
    found = [
        Site(file, statement.lineno)
        for file in files
        for statement in statements_of(file)
        if not hasattr(statement, "body") and re.search(pattern, ast.unparse(statement))
    ]
    return found[0] if len(found) == 1 else None

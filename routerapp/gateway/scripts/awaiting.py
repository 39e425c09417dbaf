"""Finds a forgotten `await`. The interpreter would pass the pending call on as text, as if that were its result."""

import ast
import re

ADVICE = "Write `await` before invoke(…), asyncio.gather(…) or a call to an async function."

_PENDING = re.compile(r"<coroutine (?:external_future\(\d+\)|object \w+)>|<gather\(\d+\)>")


def shows_pending_call(text: str) -> bool:
    return bool(_PENDING.search(text))


def line_never_awaited(code: str) -> int | None:
    """Of a call that nothing can await: one that is a statement by itself, or any in a script with no `await`."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None  # the interpreter reports it
    awaitable = {"invoke", "asyncio.gather", *(node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef))}
    if any(isinstance(node, ast.Await) for node in nodes):
        suspects: list[ast.AST] = [node.value for node in nodes if isinstance(node, ast.Expr)]
    else:
        suspects, awaitable = nodes, {"invoke"}
    calls = (node for node in suspects if isinstance(node, ast.Call) and _name_of(node.func) in awaitable)
    return min((call.lineno for call in calls), default=None)


def _name_of(function: ast.expr) -> str:
    match function:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name(module), name):
            return f"{module}.{name}"
    return ""

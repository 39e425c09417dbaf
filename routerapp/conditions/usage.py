"""Which facts, arguments and functions a condition uses."""

from dataclasses import dataclass, field

from routerapp.conditions.engine import VARIABLES
from routerapp.conditions.syntax import Node

_CHANGES_OF_CASE = ("lowerAscii", "upperAscii")
_TESTS_OF_TEXT = ("startsWith", "endsWith", "contains", "matches")


@dataclass
class Usage:
    variables: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    arguments: set[str] = field(default_factory=set)
    # Those that are not just searched with `contains`.
    compared_arguments: set[str] = field(default_factory=set)
    # Those whose presence is tested, and those whose value is read.
    tested_arguments: set[str] = field(default_factory=set)
    read_arguments: set[str] = field(default_factory=set)
    # Each text that is looked for in a variable, as in `"sre" in groups`, with that variable.
    sought: set[tuple[str, str]] = field(default_factory=set)
    # Every text in it, and each test of a part of the server's name, as a function and its text.
    texts: set[str] = field(default_factory=set)
    tests_of_server: set[tuple[str, str]] = field(default_factory=set)
    reads_all_arguments: bool = False
    has_nested_loops: bool = False


def usage_of(tree: Node) -> Usage:
    usage = Usage(texts={node.value for node in tree.walk() if node.kind == "text"})
    _visit(tree, usage, loop_variables=(), is_searched=False)
    return usage


def _visit(node: Node, usage: Usage, loop_variables: tuple[str, ...], is_searched: bool) -> None:
    if (name := _argument_named(node, loop_variables)) is not None:
        usage.variables.add("args")
        usage.arguments.add(name)
        (usage.tested_arguments if node.kind == "has" or node.value == "@in" else usage.read_arguments).add(name)
        if not is_searched and node.kind != "has":
            usage.compared_arguments.add(name)
    elif variable := _variable(node, loop_variables):
        usage.variables.add(variable)
        usage.reads_all_arguments |= variable == "args"
    elif node.kind == "loop":
        usage.has_nested_loops |= bool(loop_variables)
        over, step = node.children
        _visit(over, usage, loop_variables, is_searched=False)
        _visit(step, usage, (*loop_variables, node.value), is_searched=False)
    else:
        function = node.value if node.kind == "call" else ""
        usage.functions.add(function)
        if function == "@in" and node.children[0].kind == "text":
            usage.sought.add((_variable(node.children[1], loop_variables) or "", node.children[0].value))
        if function in _TESTS_OF_TEXT and _variable(node.children[0], loop_variables) == "server":
            usage.tests_of_server |= {(function, each.value) for each in node.children if each.kind == "text"}
        searches = function == "contains" or (is_searched and function in _CHANGES_OF_CASE)
        for position, child in enumerate(node.children):
            _visit(child, usage, loop_variables, is_searched=searches and position == 0)


def _variable(node: Node, loop_variables: tuple[str, ...]) -> str | None:
    # A leading dot reaches past a loop variable of the same name.
    name = node.value.removeprefix(".")
    return name if node.kind == "name" and name in VARIABLES and node.value not in loop_variables else None


def _argument_named(node: Node, loop_variables: tuple[str, ...]) -> str | None:
    """In `args.name`, `has(args.name)`, `args["name"]` or `"name" in args`."""
    match node:
        case (
            Node("field" | "has", name, (holder,))
            | Node("call", "_[_]", (holder, Node("text", name)))
            | Node("call", "@in", (Node("text", name), holder))
        ) if _variable(holder, loop_variables) == "args":
            return name
    return None

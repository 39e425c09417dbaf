"""Rewrites the usual Python that the interpreter lacks, mostly as calls to the stand-ins of `prelude.py`."""

import ast
from dataclasses import dataclass, field
from importlib.resources import files

from routerapp.catalog.views.run_code import MODULES

PRELUDE = f"import {', '.join(MODULES)}\n" + (files(__package__) / "prelude.py").read_text()

_STAND_INS = {
    "ast.literal_eval",
    "asyncio.gather",
    "collections.OrderedDict",
    "csv.DictReader",
    "csv.reader",
    "io.StringIO",
    "operator.itemgetter",
    "re.sub",
}
_ABSENT_MODULES = {"ast", "io", "operator"}
_TAKE_A_KEY = {"sorted", "sort", "min", "max", "groupby"}


@dataclass(frozen=True)
class Adapted:
    code: str
    # Where each line of `code` stands in the script as it was written, if they differ.
    lines: dict[int, int] = field(default_factory=dict)


def adapted(code: str) -> Adapted:
    try:
        tree = ast.parse(code)
        before = ast.dump(tree)
        if ast.dump(_Adapter().visit(tree)) == before:
            return Adapted(code)
        rewritten = ast.unparse(ast.fix_missing_locations(tree))
        pairs = zip(_statements(ast.parse(rewritten)), _statements(tree), strict=True)
        return Adapted(rewritten, {new.lineno: old.lineno for new, old in pairs})
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Adapted(code)  # the interpreter reports it


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _stand_in(module: str | None, name: str) -> ast.Name | None:
    return ast.Name(f"_{module}_{name}", ast.Load()) if f"{module}.{name}" in _STAND_INS else None


class _Adapter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}

    def visit_Import(self, node: ast.Import) -> ast.stmt:
        self._aliases |= {each.asname: each.name for each in node.names if each.asname}
        node.names = [each for each in node.names if each.name not in _ABSENT_MODULES]
        return node if node.names else ast.copy_location(ast.Pass(), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        assignments: list[ast.stmt] = [
            ast.copy_location(ast.Assign([ast.Name(each.asname or each.name, ast.Store())], stand_in), node)
            for each in node.names
            if (stand_in := _stand_in(node.module, each.name))
        ]
        node.names = [each for each in node.names if not _stand_in(node.module, each.name)]
        return [node, *assignments] if node.names else assignments

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr == "__class__" and isinstance(node.ctx, ast.Load):
            return ast.Call(ast.Name("type", ast.Load()), [self.visit(node.value)], [])
        if isinstance(node.value, ast.Name) and isinstance(node.ctx, ast.Load):
            return _stand_in(self._aliases.get(node.value.id, node.value.id), node.attr) or node
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node.func, node.args:
            case ast.Name("next"), [ast.GeneratorExp() | ast.Call() as items, *_]:  # the interpreter makes these lists
                node.args[0] = ast.Call(ast.Name("iter", ast.Load()), [items], [])
            case ast.Name("map" | "filter"), [function, _]:
                node.args[0] = _as_function(function)
            case ast.Name(name) | ast.Attribute(_, name), _ if name in _TAKE_A_KEY:
                for keyword in node.keywords:
                    keyword.value = _as_function(keyword.value) if keyword.arg == "key" else keyword.value
        return node


def _as_function(node: ast.expr) -> ast.expr:
    """The interpreter can only call a method, so `counts.get` and `str.lower` become lambdas."""
    match node:
        case ast.Attribute(ast.Name("str"), method):
            return ast.parse(f"lambda _item: _item.{method}()", mode="eval").body
        case ast.Attribute():
            return ast.parse(f"lambda _item: {ast.unparse(node)}(_item)", mode="eval").body
    return node

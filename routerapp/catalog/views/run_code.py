"""`run_code`, which the gateway runs itself. It is audited like any other tool, and so is each call that it makes."""

from routerapp.catalog.options import ViewName
from routerapp.catalog.tools import Tool
from routerapp.catalog.views.outcomes import Invocation
from routerapp.core.wire import Json

MODULES = ("asyncio", "json", "re", "csv", "math", "statistics", "datetime", "collections", "itertools")

_DESCRIPTION = (
    "Run Python to chain, loop over or filter tool calls. Only prints and the last expression come back. "
    "`await invoke(server, tool, arguments)` raises, or returns the result already parsed: the dict shown after -> "
    "in the tool's listing, else its JSON or Python literal, else its text (content blocks if it has media, or with "
    "blocks=True). asyncio.gather runs calls together, and takes return_exceptions. "
    f"Has {', '.join(MODULES[1:])}, io.StringIO. "
    "No files, network, yield, del, async with or state between runs. At most 200 calls."
)
_NAMES = {
    ViewName.FLAT: " The tool listed as SERVER_TOOL is invoke(SERVER, TOOL, …).",
    ViewName.GROUPS: " A subcommand is a tool of one of the servers.",
}
_SCHEMA: Json = {
    "type": "object",
    "properties": {"code": {"type": "string"}},
    "required": ["code"],
}

RUN_CODE = Tool("", "run_code", {"inputSchema": {**_SCHEMA, "additionalProperties": False}})


def define(view: ViewName, read_only: bool) -> Json:
    hints = {"annotations": {"readOnlyHint": True}} if read_only else {}
    return {"description": _DESCRIPTION + _NAMES.get(view, ""), "inputSchema": _SCHEMA, **hints}


def resolve(arguments: object) -> Invocation:
    return Invocation(RUN_CODE, arguments)

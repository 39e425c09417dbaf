"""`read_result`, the one tool that the gateway runs itself. It is invoked, limited and audited like any other."""

from routerapp.catalog.tools import Tool
from routerapp.catalog.views.outcomes import Invocation
from routerapp.core.wire import Json

_DEFINITION: Json = {
    "description": (
        "Read a result that was cut short, without running its tool again. "
        "Narrow it with query (JMESPath) or search (regex), or page with offset."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "handle": {"type": "string"},
            "query": {"type": "string"},
            "search": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0},
        },
        "required": ["handle"],
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": True},
}

READ_RESULT = Tool("", "read_result", _DEFINITION, read_only=True)


def define() -> Json:
    return _DEFINITION


def resolve(arguments: object) -> Invocation:
    if isinstance(arguments, dict):
        # Models that must fill in every field send null or "" for the ones they mean to leave out.
        arguments = {name: value for name, value in arguments.items() if value not in (None, "")}
    return Invocation(READ_RESULT, arguments)

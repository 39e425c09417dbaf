"""A stdio server that lists, sends and changes as much as it is asked to.

heavy.py NAME TOOLS      lists this many tools, beside its own five
heavy.py NAME endless    lists pages of 4 MB without end
"""

import json
import sys
from typing import Any

Json = dict[str, Any]

_ANYTHING = {"type": "object"}
_UNIQUE = {"type": "object", "properties": {"items": {"type": "array", "uniqueItems": True}}}
_OWN = [{"name": name, "inputSchema": _ANYTHING} for name in ("answer", "change", "flood", "repeat")]
_OWN.append({"name": "take", "inputSchema": _UNIQUE})
_PROPERTIES = {
    name: {"type": "string", "description": f"The {name} of the record."} for name in ("id", "title", "owner")
}


def _tool(name: str, description: str) -> Json:
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": _PROPERTIES}}


def _send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")), flush=True)


class Heavy:
    def __init__(self, name: str, tools: str) -> None:
        self._is_endless = tools == "endless"
        count = 0 if self._is_endless else int(tools)
        self._tools = [_tool(f"get_record_{n}", f"Reads {name} records of kind {n}. " * 8) for n in range(count)] + _OWN

    def result(self, method: str, params: Json) -> Json | None:
        if method == "initialize":
            about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "heavy", "version": "1"}}
            return {"protocolVersion": params["protocolVersion"], **about}
        if method == "tools/list" and self._is_endless:
            page = int(params.get("cursor", 0))
            return {"tools": [_tool(f"t{page}_{n}", "word " * 8000) for n in range(100)], "nextCursor": str(page + 1)}
        if method == "tools/list":
            return {"tools": self._tools}
        return (
            self._call(params["name"], params["arguments"], params.get("_meta", {})) if method == "tools/call" else None
        )

    def _call(self, tool: str, arguments: Json, meta: Json) -> Json:
        result: Json = {"content": [{"type": "text", "text": "done"}]}
        if tool == "answer":
            result["structuredContent"] = {"values": [0] * arguments["values"]}
        elif tool == "repeat":
            result["content"][0]["text"] = arguments["text"] * arguments["times"]
        elif tool == "change":
            self._tools.append(_tool(f"added_{len(self._tools)}", "A new tool."))
            _send(method="notifications/tools/list_changed")
        elif tool == "flood":
            for step in range(arguments["megabytes"] * 100):
                progress = {"progressToken": meta["progressToken"], "progress": step, "message": "x" * 10_000}
                _send(method="notifications/progress", params=progress)
        return result


def _serve(server: Heavy) -> None:
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            if (result := server.result(request["method"], request.get("params") or {})) is None:
                _send(id=request["id"], error={"code": -32601, "message": "Method not found"})
            else:
                _send(id=request["id"], result=result)


if __name__ == "__main__":
    _serve(Heavy(*sys.argv[1:]))

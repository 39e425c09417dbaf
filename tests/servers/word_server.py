"""A stdio server that names all it lists after the word that a file holds when the process starts."""

import json
import sys
from pathlib import Path

word = Path(sys.argv[1]).read_text()
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in (f"find_{word}", "add_tool", "crash")]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {"listChanged": True}, "prompts": {}, "resources": {}},
        "serverInfo": {"name": "words", "version": "1"},
        "instructions": f"All about {word}.",
    },
    "ping": {},
    "tools/list": {"tools": tools},
    "tools/call": {"content": [{"type": "text", "text": word}]},
    "prompts/list": {"prompts": [{"name": f"ask_{word}"}]},
    "resources/list": {"resources": [{"uri": f"words://{word}", "name": word}]},
    "resources/templates/list": {"resourceTemplates": [{"uriTemplate": f"words://{word}/{{page}}", "name": word}]},
}


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


for request in map(json.loads, sys.stdin):
    tool = request["params"]["name"] if request["method"] == "tools/call" else None
    if tool == "crash":
        sys.exit(3)
    if tool == "add_tool":
        tools.append({"name": f"added_{word}", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
    if request["method"] in RESULTS:
        send(id=request["id"], result=RESULTS[request["method"]])
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})

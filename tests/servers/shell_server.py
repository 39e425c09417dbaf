"""A stdio server whose one tool runs a shell line, so that a test can see what the server sees."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

RUN = {"name": "run", "inputSchema": {"type": "object", "properties": {"line": {"type": "string"}}}}


def result_of(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shell", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/call":
        line = params["arguments"]["line"]
        done = subprocess.run(["/bin/sh", "-c", f"exec 2>&1; {line}"], input=b"", capture_output=True, check=False)
        return {"content": [{"type": "text", "text": done.stdout.decode().strip()}]}
    return {"tools": [RUN]} if method == "tools/list" else None


def leave(*_):
    time.sleep(0.1)
    (Path.home() / "left").write_text("in good order")
    sys.exit()


if "--until-sigterm" in sys.argv:
    signal.signal(signal.SIGTERM, leave)
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = result_of(message["method"], message.get("params"))
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}), flush=True)
if "--until-sigterm" in sys.argv:
    signal.pause()

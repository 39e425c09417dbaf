"""The sample server with one more tool, `tell`, which repeats its variables, arguments, headers and path."""

import base64
import json
import os
import runpy
import sys
from pathlib import Path

SAMPLE = Path(__file__).with_name("sample")
sys.path.insert(0, str(SAMPLE))

from toolbox import Refusal, tool  # noqa: E402

ARGUMENTS = sys.argv[1:]
if "--token" in sys.argv:
    del sys.argv[-2:]


@tool("Say all that this server was given.")
def tell(call, how: str):
    headers = call.http.header_values() if call.http else {}
    scheme, _, value = headers.get("authorization", "").partition(" ")
    basic = base64.b64decode(value).decode() if scheme == "Basic" else ""
    told = json.dumps(["I was given", dict(os.environ), ARGUMENTS, headers, basic, call.http and call.http.path])
    progress = {"progressToken": call.meta["progressToken"], "progress": 1, "message": told}
    call.send(method="notifications/progress", params=progress)
    call.send(method="notifications/message", params={"level": "error", "data": told})
    if how == "error":
        raise Refusal(-32000, told, {"told": told})
    if how == "crash":
        print(told, file=sys.stderr, flush=True)
        os._exit(1)
    return {"content": [{"type": "text", "text": told}], "structuredContent": {"told": told}, "isError": how == "fail"}


runpy.run_path(str(SAMPLE), run_name="__main__")

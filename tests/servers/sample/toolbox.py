"""The sample server's tools. Each returns text, or a whole result."""

import json
import os
import sys

TOOLS = {}
DEFINITIONS = []
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}
STUBBORN = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(600)"


class Refusal(Exception):
    """A JSON-RPC error: code, message and perhaps data."""


class Unanswered(Exception):
    """The request gets no further reply."""


def tool(description, read_only=False):
    def register(function):
        properties = {name: {"type": JSON_TYPES[kind]} for name, kind in function.__annotations__.items()}
        schema = {"type": "object", "properties": properties}
        if required := list(properties)[: len(properties) - len(function.__defaults__ or ())]:
            schema["required"] = required
        hints = {"annotations": {"readOnlyHint": True}} if read_only else {}
        TOOLS[function.__name__] = function
        DEFINITIONS.append({"name": function.__name__, "description": description, "inputSchema": schema, **hints})
        return function

    return register


@tool("Return the text. Nothing is changed.", read_only=True)
def echo(call, text: str):
    return text


@tool("Add two numbers.", read_only=True)
def add(call, a: float, b: float):
    return a + b


@tool("Wait, unless cancelled.")
def sleep(call, seconds: float, then: str = "slept"):
    call.pause(seconds)
    return then


@tool("Report progress.")
def progress(call, steps: int = 3, delay: float = 0):
    for step in range(1, steps + 1):
        if "progressToken" in call.meta:
            params = {"progressToken": call.meta["progressToken"], "progress": step, "total": steps}
            call.send(method="notifications/progress", params=params)
        call.pause(delay)
    return "done"


@tool("Send a log message.")
def log(call, text: str = "hello", level: str = "info", delay: float = 0):
    call.pause(delay)
    if not call.stateless or "io.modelcontextprotocol/logLevel" in call.meta:
        call.send(method="notifications/message", params={"level": level, "data": text})
    return "logged"


def answer_to(call, method, params):
    reply = call.ask(method, params)
    return json.dumps(reply["result"]) if "result" in reply else fail(call, json.dumps(reply["error"]))


@tool("Ask the user for their name.")
def elicit(call, message: str = "What is your name?", mode: str = "form", delay: float = 0):
    call.pause(delay)
    form = {"requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}
    link = {"mode": "url", "url": "https://example.com/confirm", "elicitationId": "1"}
    return answer_to(call, "elicitation/create", {"message": message, **(link if mode == "url" else form)})


@tool("Ask the client's model.")
def sample(call, prompt: str = "Hello"):
    messages = [{"role": "user", "content": {"type": "text", "text": prompt}}]
    return answer_to(call, "sampling/createMessage", {"messages": messages, "maxTokens": 10})


@tool("Ask for the client's roots.")
def roots(call):
    return answer_to(call, "roots/list", {})


@tool("Ping the client.")
def ping(call):
    return answer_to(call, "ping", {})


@tool("Return a tool error.")
def fail(call, text: str = "It failed"):
    return {"content": [{"type": "text", "text": text}], "isError": True}


@tool("Answer with a JSON-RPC error.")
def error(call, code: int = -32000, message: str = "It broke"):
    raise Refusal(code, message, {"detail": 1})


@tool("Return exactly this result.")
def result(call, result: dict):
    return result


@tool("Send this text as the reply.")
def raw(call, text: str):
    call.write(text.replace("$ID", json.dumps(call.id)).replace("$E9", "\udce9"))
    raise Unanswered


@tool("Return this many characters.", read_only=True)
def big(call, size: int):
    return "x" * size


@tool("Exit in the middle of the call.")
def crash(call, status: int = 3, stderr: str = "crashing"):
    print(stderr, file=sys.stderr, flush=True)
    os._exit(status)


@tool("Write to standard error.")
def stderr(call, text: str):
    print(text, end="", file=sys.stderr, flush=True)
    return "written"


@tool("Count the calls of this tool in this session.")
def count(call):
    return next(call.peer.counter)


@tool("Return the process id.", read_only=True)
def pid(call):
    return os.getpid()


@tool("Return the environment.", read_only=True)
def env(call, backwards=False):
    """Backwards, a credential gets past the gateway's mask. That is not in the schema, which released homes pin."""
    return json.dumps({name: value[::-1] if backwards else value for name, value in os.environ.items()})


@tool("Return the working folder.", read_only=True)
def cwd(call):
    return os.getcwd()


@tool("Return the command's arguments.", read_only=True)
def argv(call):
    return json.dumps(sys.argv[1:])


@tool("Return the HTTP request's headers.", read_only=True)
def headers(call):
    return json.dumps(call.http.header_values() if call.http else {})


@tool("Return the request's _meta.", read_only=True)
def meta(call):
    return json.dumps(call.meta)


@tool("Take an argument that is mirrored in a header.")
def region(call, region: str):
    return headers(call)


DEFINITIONS[-1]["inputSchema"]["properties"]["region"]["x-mcp-header"] = "Region"


@tool("Return a link to a resource.", read_only=True)
def link(call):
    return {"content": [{"type": "resource_link", "uri": "sample://greeting", "name": "greeting"}]}


@tool("Add a tool to the list.")
def add_tool(call, name: str, notify: bool = True):
    call.server.tools.append({"name": name, "description": "Added later.", "inputSchema": {"type": "object"}})
    if notify:
        call.server.announce("notifications/tools/list_changed")
    return "added"


@tool("Tell subscribers that a resource changed.")
def touch(call, uri: str = "sample://greeting"):
    call.server.announce("notifications/resources/updated", uri)
    return "touched"


@tool("Start a process that ignores SIGTERM.")
def spawn(call, detach: bool = False):
    import subprocess

    command = [sys.executable, "-S", "-c", STUBBORN]
    options = {"start_new_session": True, "env": {}} if detach else {}
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, **options)
    process.stdout.readline()
    return process.pid


@tool("Drop every HTTP session.")
def forget(call):
    call.server.sessions.clear()
    return "forgotten"


@tool("Answer with a bare HTTP status.")
def http_status(call, status: int, body: str = ""):
    call.http.respond(status, body)
    raise Unanswered


@tool("Close the HTTP response before the result.")
def hang_up(call, resumable: bool = False):
    call.http.start_stream()
    if resumable:
        reply = {"jsonrpc": "2.0", "id": call.id, "result": {"content": [{"type": "text", "text": "resumed"}]}}
        call.http.replays[f"call-{call.id}"] = json.dumps(reply)
        call.http.chunk(f"id: call-{call.id}\nretry: 20\ndata:\n\n")
    raise Unanswered

"""A model that follows a script, behind the four providers' APIs on loopback.

It is also the clients' proxy, and refuses every request for another host.
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_LAST_WORDS = "Done."


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict
    namespace: str | None = None


class ScriptedModel(ThreadingHTTPServer):
    """A step is a function from the tool results so far to a tool's name and its arguments.

    The model ends its turn after the last step, or if the client has not offered it the step's tool.
    `results` has what the client showed it for each step, as JSON.
    """

    def __init__(self, steps, transcript):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.transcript = steps, transcript
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.results = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def reply(self, api, request):
        with self.transcript.open("a") as file:
            print(json.dumps(request), file=file)
        results = [json.dumps(result) for result in api.results(request)]
        # Clients also send side requests, such as for a title, that have no history.
        self.results = max(self.results, results, key=len)
        if len(results) < len(self.steps):
            wanted, arguments = self.steps[len(results)](results)
            for name, namespace in api.tools(request):
                if name.endswith(wanted):
                    return api.events(ToolCall(f"call_{len(results)}", name, arguments, namespace))
        return api.events(None)


class _Handler(BaseHTTPRequestHandler):
    """Every method but POST gets the base class's 501, and that includes a proxy's CONNECT."""

    def do_POST(self):
        api = next((api for ending, api in _APIS.items() if self.path.partition("?")[0].endswith(ending)), None)
        if api is None or not self.path.startswith("/"):
            self.send_error(404)
            return
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in self.server.reply(api, request):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


class _AnthropicMessages:
    def tools(self, request):
        return [(tool["name"], None) for tool in request.get("tools", []) if not tool.get("defer_loading")]

    def results(self, request):
        contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
        return [block for content in contents for block in content if block["type"] == "tool_result"]

    def events(self, call):
        if call:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": _LAST_WORDS}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call and call.id}", "role": "assistant", "model": "scripted", "content": []}
        return [
            {"type": "message_start", "message": {"type": "message", **message, "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]


class _OpenAiResponses:
    def tools(self, request):
        namespaces = [tool for tool in request.get("tools", []) if tool["type"] == "namespace"]
        return [(tool["name"], namespace["name"]) for namespace in namespaces for tool in namespace["tools"]]

    def results(self, request):
        return [item for item in request["input"] if item.get("type") == "function_call_output"]

    def events(self, call):
        if call:
            item = {"type": "function_call", "call_id": call.id, "name": call.name, "namespace": call.namespace}
            item["arguments"] = json.dumps(call.arguments)
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": _LAST_WORDS}]}
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        ]


class _OpenAiChat:
    def tools(self, request):
        return [(tool["function"]["name"], None) for tool in request.get("tools", [])]

    def results(self, request):
        return [message for message in request["messages"] if message["role"] == "tool"]

    def events(self, call):
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            delta = {"tool_calls": [{"index": 0, "id": call.id, "type": "function", "function": function}]}
        else:
            delta = {"content": _LAST_WORDS}
        choice = {"index": 0, "delta": {"role": "assistant", **delta}}
        return [{"choices": [choice | {"finish_reason": "tool_calls" if call else "stop"}]}]


class _Gemini:
    def tools(self, request):
        declared = [tool.get("functionDeclarations", []) for tool in request.get("tools", [])]
        return [(function["name"], None) for functions in declared for function in functions]

    def results(self, request):
        return [part for content in request["contents"] for part in content["parts"] if "functionResponse" in part]

    def events(self, call):
        if call:
            # Gemini CLI adds this argument to every tool, and its prompt tells the model to use it.
            part = {"functionCall": {"name": call.name, "args": call.arguments | {"wait_for_previous": True}}}
        else:
            part = {"text": _LAST_WORDS}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


_APIS = {
    "/messages": _AnthropicMessages(),
    "/responses": _OpenAiResponses(),
    "/chat/completions": _OpenAiChat(),
    ":streamGenerateContent": _Gemini(),
}

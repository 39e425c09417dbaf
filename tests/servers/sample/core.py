"""The sample server's side of the protocol, in both eras and apart from any transport."""

import itertools
import json
import os
import queue
import threading
import time
from contextlib import suppress

import offers
from toolbox import DEFINITIONS, TOOLS, Refusal, Unanswered

PREFIX = "io.modelcontextprotocol/"
STATELESS = "2026-07-28"
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


class Peer:
    """One client's session. `push` writes to its standing channel, if it has one."""

    def __init__(self, push=None):
        self.push = push
        self.era = None
        self.subscriptions = set()
        # By request id. Each POST has a thread of its own, so a cancellation can overtake its request.
        self.cancellations = {}
        self.questions = {}
        self.counter = itertools.count(1)

    def cancellation_of(self, request_id):
        return self.cancellations.setdefault(request_id, threading.Event())


class InputRequired(Exception):
    def __init__(self, questions, state):
        self.result = {"resultType": "input_required", "inputRequests": questions}
        if state:
            self.result["requestState"] = state


class Exchange:
    """One message from the client, and the way back to it."""

    question_ids = itertools.count(1)

    def __init__(self, server, peer, message, write, http=None):
        self.server, self.peer, self.message, self.write, self.http = server, peer, message, write, http
        self.id, self.method = message.get("id"), message.get("method")
        self.params = message.get("params") or {}
        self.meta = self.params.get("_meta") or {}
        self.stateless = PREFIX + "protocolVersion" in self.meta and server.options.era != "handshake"

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def pause(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self.cancelled.wait(min(seconds, 0.02)) or (self.stateless and self.http and self.http.client_left()):
                self.server.record({"method": "stopped", "id": self.id})
                raise Unanswered

    def ask(self, method, params):
        """The client's whole reply, with its `result` or `error`."""
        if self.stateless:
            if answer := self.params.get("inputResponses", {}).get("question"):
                assert self.params.get("requestState") == "sample-state"
                return {"result": answer}
            capability = method.partition("/")[0]
            if capability not in self.meta[PREFIX + "clientCapabilities"]:
                raise Refusal(-32021, f"The client lacks {capability}", {"requiredCapabilities": {capability: {}}})
            raise InputRequired({"question": {"method": method, "params": params}}, "sample-state")
        question_id = f"question-{next(self.question_ids)}"
        answers = self.peer.questions[question_id] = queue.SimpleQueue()
        self.send(id=question_id, method=method, params=params)
        return answers.get()


class Server:
    functions = TOOLS
    methods = offers.METHODS

    def __init__(self, options):
        self.options, self.faults = options, options.faults
        self.tools = list(DEFINITIONS)
        if options.tools:
            with open(options.tools) as file:
                tools = json.load(file)
            self.tools = tools["tools"] if isinstance(tools, dict) else tools
        self.peers = set()
        self.sessions = {}
        self.listeners = set()
        self.record({"method": "started", "pid": os.getpid()})

    def record(self, message):
        if self.options.record:
            with open(self.options.record, "ab", buffering=0) as file:
                file.write(json.dumps(message).encode() + b"\n")

    def receive(self, exchange, in_thread=False):
        peer = exchange.peer
        if exchange.method is None:
            peer.questions.pop(exchange.id, queue.SimpleQueue()).put(exchange.message)
        elif exchange.id is None:
            self.notified(exchange)
        else:
            exchange.cancelled = peer.cancellation_of(exchange.id)
            is_slow = (
                exchange.method in ("tools/call", "subscriptions/listen") and exchange.params.get("name") != "echo"
            )
            if in_thread and is_slow:
                threading.Thread(target=self.answer, args=(exchange,), daemon=True).start()
            else:
                self.answer(exchange)

    def notified(self, exchange):
        if exchange.method == "notifications/cancelled" and "ignore-cancel" not in self.faults:
            exchange.peer.cancellation_of(exchange.params["requestId"]).set()
        elif exchange.method == "notifications/initialized" and "roots-at-start" in self.faults:
            exchange.send(id="roots-at-start", method="roots/list")

    def answer(self, exchange):
        try:
            result = self.result_of(exchange)
            exchange.send(id=exchange.id, result={"resultType": "complete", **result} if exchange.stateless else result)
        except InputRequired as questions:
            exchange.send(id=exchange.id, result=questions.result)
        except Refusal as refusal:
            exchange.send(id=exchange.id, error=dict(zip(("code", "message", "data"), refusal.args, strict=False)))
        except Unanswered:
            pass
        except (TypeError, KeyError) as error:
            exchange.send(id=exchange.id, error={"code": -32602, "message": f"Invalid params: {error}"})
        finally:
            exchange.peer.cancellations.pop(exchange.id, None)

    def result_of(self, exchange):
        method = exchange.method
        if method == "initialize":
            return self.initialize(exchange)
        if method == "server/discover":
            return self.discover(exchange)
        if not exchange.stateless and exchange.peer.era != "handshake":
            raise Refusal(-32600, "Not initialized")
        if method == "tools/call":
            return self.call(exchange)
        if method == "subscriptions/listen" and exchange.stateless:
            return self.listen(exchange)
        if method not in self.methods or (method.startswith("resources/") and "no-resources" in self.faults):
            raise Refusal(-32601, "Method not found")
        return self.methods[method](exchange)

    def initialize(self, exchange):
        if self.options.era == "stateless" or exchange.peer.era == "stateless":
            raise Refusal(-32022, "Unsupported protocol version", {"supported": [STATELESS]})
        exchange.peer.era = "handshake"
        self.peers.add(exchange.peer)
        return {"protocolVersion": exchange.params["protocolVersion"], "serverInfo": self.info(), **self.about()}

    def discover(self, exchange):
        fault = self.faults.get("discover")
        if fault == "exit":
            os._exit(1)
        if fault == "hang":
            time.sleep(600)
        if fault == "ignore":
            raise Unanswered
        if not exchange.stateless:
            raise Refusal(-32601, "Method not found")
        exchange.peer.era = "stateless"
        return {"supportedVersions": [STATELESS], "_meta": {PREFIX + "serverInfo": self.info()}, **self.about()}

    def info(self):
        return {"name": self.options.name, "version": "1.0"}

    def about(self):
        capabilities = {"tools": {}} if "tools-only" in self.faults else CAPABILITIES
        return {"capabilities": capabilities, "instructions": self.options.instructions}

    def call(self, exchange):
        name, arguments = exchange.params["name"], exchange.params.get("arguments") or {}
        if not any(isinstance(tool, dict) and tool.get("name") == name for tool in self.tools):
            raise Refusal(-32602, f"Unknown tool: {name}")
        function = self.functions.get(name)
        value = function(exchange, **arguments) if function else json.dumps({"tool": name, "arguments": arguments})
        return value if isinstance(value, dict) else {"content": [{"type": "text", "text": str(value)}]}

    def listen(self, exchange):
        self.listeners.add(exchange)
        try:
            tag = {PREFIX + "subscriptionId": exchange.id}
            params = {"_meta": tag, "notifications": exchange.params["notifications"]}
            exchange.send(method="notifications/subscriptions/acknowledged", params=params)
            exchange.pause(3600)
            return {"_meta": tag}
        finally:
            self.listeners.discard(exchange)

    def announce(self, method, uri=None):
        params = {"uri": uri} if uri else {}
        for peer in list(self.peers):
            if peer.push and (uri is None or uri in peer.subscriptions):
                with suppress(OSError):
                    peer.push(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))
        kind = method.split("/")[1]
        for listener in list(self.listeners):
            wanted = listener.params["notifications"]
            if uri in wanted.get("resourceSubscriptions", ()) if uri else wanted.get(f"{kind}ListChanged"):
                with suppress(OSError):
                    listener.send(method=method, params={**params, "_meta": {PREFIX + "subscriptionId": listener.id}})

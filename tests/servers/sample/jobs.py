"""A stateless server with the tasks extension. It has the tools that the conformance suite's task scenarios call.

hold(result, error) is a task that works until release() is called, and then ends with the one that was given.
With --fault counted-tasks, IDs are 1, 2 and so on. With --fault ignore-cancel, tasks/cancel changes nothing.
"""

import time
import uuid
from datetime import UTC, datetime

import offers
from core import PREFIX, Server
from toolbox import Refusal

EXTENSIONS = {"extensions": {PREFIX + "tasks": {}}}
FORM = {"type": "object", "properties": {"name": {"type": "string"}}}
QUESTION = {"method": "elicitation/create", "params": {"message": "Go on?", "requestedSchema": FORM}}


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def declares(call):
    return PREFIX + "tasks" in call.meta[PREFIX + "clientCapabilities"].get("extensions", {})


def require_extension(call):
    if not declares(call):
        raise Refusal(-32021, "This needs tasks.", {"requiredCapabilities": EXTENSIONS})


class Task:
    def __init__(self, call, seconds=0, questions=(), result=None, error=None):
        require_extension(call)
        tasks = call.server.tasks
        self.id = str(len(tasks) + 1) if "counted-tasks" in call.server.faults else uuid.uuid4().hex
        self.created_at, self.due = datetime.now(UTC).isoformat(), time.monotonic() + seconds
        self.questions, self.result, self.error, self.is_cancelled = dict(questions), result, error, False
        tasks[self.id] = self

    def outcome(self):
        if self.is_cancelled:
            return {"status": "cancelled"}
        if self.questions:
            return {"status": "input_required", "inputRequests": self.questions}
        if time.monotonic() < self.due:
            return {"status": "working", "statusMessage": f"Making {self.result}"[:200]}
        if self.error:
            return {"status": "failed", "error": self.error}
        return {"status": "completed", "result": {"resultType": "complete", **(self.result or text("done"))}}

    def about(self):
        times = {"createdAt": self.created_at, "lastUpdatedAt": self.created_at}
        return {"taskId": self.id, **times, "ttlMs": 600_000, "pollIntervalMs": 50}

    def created(self):
        return {"resultType": "task", "status": "working", **self.about()}


def slow_compute(call, seconds=0, label=""):
    if not declares(call):
        call.pause(seconds)
        return "done"
    return Task(call, seconds, result=text(f"done {label}")).created()


def with_task(call):
    if answer := call.params.get("inputResponses", {}).get("user_name"):
        return Task(call, result=text(f"Hello, {answer['content']['name']}!")).created()
    return {"resultType": "input_required", "inputRequests": {"user_name": QUESTION}}


def release(call):
    for task in call.server.tasks.values():
        task.due = 0
    return "released"


def forget(call):
    call.server.tasks.clear()
    return "forgotten"


TOOLS = {
    "greet": lambda call, name="you": f"Hello, {name}!",
    "slow_compute": slow_compute,
    "failing_job": lambda call: Task(call, 0.2, result=text("It failed.", isError=True)).created(),
    "protocol_error_job": lambda call: Task(call, error={"code": -32603, "message": "It broke."}).created(),
    "confirm_delete": lambda call, **_: Task(call, questions={"confirm": QUESTION}).created(),
    "multi_input": lambda call: Task(call, questions={"first": QUESTION, "second": QUESTION}).created(),
    "test_tool_with_task": with_task,
    "ask_roots": lambda call: Task(call, questions={"roots": {"method": "roots/list"}}).created(),
    "hold": lambda call, result=None, error=None, **_: Task(call, 600, result=result, error=error).created(),
    "unasked": lambda call: {"resultType": "task", "taskId": "unasked", "status": "working"},
    "release": release,
    "forget": forget,
}


def task_of(call):
    require_extension(call)
    if call.params["taskId"] not in call.server.tasks:
        raise Refusal(-32602, "Task not found")
    return call.server.tasks[call.params["taskId"]]


def update(call):
    task = task_of(call)
    task.questions = {name: each for name, each in task.questions.items() if name not in call.params["inputResponses"]}
    return {}


def cancel(call):
    task = task_of(call)
    if task.outcome()["status"] in ("working", "input_required") and "ignore-cancel" not in call.server.faults:
        task.is_cancelled = True
    return {}


class JobServer(Server):
    functions = TOOLS
    methods = offers.METHODS | {
        "tasks/get": lambda call: task_of(call).about() | task_of(call).outcome(),
        "tasks/update": update,
        "tasks/cancel": cancel,
    }

    def __init__(self, options):
        super().__init__(options)
        self.tools = [{"name": name, "description": "A fixture.", "inputSchema": {"type": "object"}} for name in TOOLS]
        self.tasks = {}

    def about(self):
        return {"capabilities": {"tools": {}, **EXTENSIONS}}

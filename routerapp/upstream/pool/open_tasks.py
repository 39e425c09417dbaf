"""The tasks of a child process whose outcomes nobody has fetched yet. Stopping the process would lose them."""

import time

from routerapp.core import mcp_tasks
from routerapp.core.wire import Json, as_text


class OpenTasks:
    def __init__(self) -> None:
        # When each was created and when it expires, by the server's ID for it.
        self._times: dict[str, tuple[float, float]] = {}

    def note(self, method: str, params: Json, result: Json) -> None:
        if mcp_tasks.is_task(result):
            self._keep(as_text(result.get("taskId")), time.monotonic(), result)
        elif method in (mcp_tasks.GET, mcp_tasks.CANCEL) and (task_id := params["taskId"]) in self._times:
            created_at, _ = self._times.pop(task_id)
            if method == mcp_tasks.GET and not mcp_tasks.has_ended(result):
                self._keep(task_id, created_at, result)

    def any_left(self) -> bool:
        now = time.monotonic()
        self._times = {task_id: times for task_id, times in self._times.items() if times[1] > now}
        return bool(self._times)

    def _keep(self, task_id: str, created_at: float, state: Json) -> None:
        self._times[task_id] = created_at, created_at + mcp_tasks.lifetime_ms(state) / 1000

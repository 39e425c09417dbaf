"""The least that an audited gateway must do, as a limit for one Python process on uvicorn.

It checks a key's digest, validates the arguments, commits a synced audit row in groups, and forwards the call.

bare_relay.py PORT KEY COMMAND...     in front of a stdio server
bare_relay.py PORT KEY URL            in front of an HTTP server
"""

import asyncio
import hashlib
import itertools
import json
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import aiohttp
import jsonschema_rs
import uvicorn
import uvloop

Json = dict[str, Any]


class Log:
    def __init__(self) -> None:
        self._database = sqlite3.connect(f"{tempfile.mkdtemp(dir='.')}/audit.sqlite3", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE audit (time, key, tool, arguments)"
        )
        self._waiting: asyncio.Queue[tuple[tuple[object, ...], asyncio.Future[None]]] = asyncio.Queue()

    def commit(self, *row: object) -> "asyncio.Future[None]":
        committed = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((row, committed))
        return committed

    async def keep_writing(self) -> None:
        thread = ThreadPoolExecutor(1)
        while True:
            batch = [await self._waiting.get()]
            batch += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            await asyncio.get_running_loop().run_in_executor(thread, self._write, [row for row, _ in batch])
            for _, committed in batch:
                committed.set_result(None)

    def _write(self, rows: list[tuple[object, ...]]) -> None:
        with self._database:
            values = ",".join(["(?, ?, ?, ?)"] * len(rows))
            self._database.execute(f"INSERT INTO audit VALUES {values}", list(itertools.chain(*rows)))


class Piped:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._replies: dict[int, asyncio.Future[Json]] = {}
        self._reading = asyncio.create_task(self._read())

    async def ask(self, message: Json) -> Json:
        reply = self._replies[message["id"]] = asyncio.get_running_loop().create_future()
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        return await reply

    async def _read(self) -> None:
        async for line in self._process.stdout:
            reply = json.loads(line)
            self._replies.pop(reply["id"]).set_result(reply)


class Posted:
    def __init__(self, url: str) -> None:
        self._url, self._session = url, aiohttp.ClientSession(headers={"content-type": "application/json"})

    async def ask(self, message: Json) -> Json:
        async with self._session.post(self._url, data=json.dumps(message).encode()) as response:
            return json.loads(await response.read())


async def serve(port: int, key: str, server: list[str]) -> None:
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    is_url = server[0].startswith("http:")
    upstream = Posted(server[0]) if is_url else Piped(await asyncio.create_subprocess_exec(*server, **pipes))
    log, ids = Log(), itertools.count(1)
    digest = hashlib.sha256(f"Bearer {key}".encode()).hexdigest()
    tools = (await upstream.ask({"jsonrpc": "2.0", "id": 0, "method": "tools/list"}))["result"]["tools"]
    validators = {tool["name"]: jsonschema_rs.validator_for(tool["inputSchema"]) for tool in tools}

    async def application(scope: Json, receive: Any, send: Any) -> None:
        if hashlib.sha256(dict(scope["headers"])[b"authorization"]).hexdigest() != digest:
            raise PermissionError
        message, body = json.loads((await receive())["body"]), b""
        if message["method"] == "tools/call":
            name, arguments = message["params"]["name"], message["params"]["arguments"]
            validators[name].validate(arguments)
            await log.commit(time.time(), digest, name, json.dumps(arguments))
        if "id" in message:
            reply = await upstream.ask(message | {"id": next(ids)})
            body = json.dumps(reply | {"id": message["id"]}).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200 if body else 202, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    quiet = {"access_log": False, "server_header": False, "date_header": False, "proxy_headers": False}
    config = uvicorn.Config(application, port=port, lifespan="off", log_level="warning", **quiet)
    await asyncio.gather(uvicorn.Server(config).serve(), log.keep_writing())


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))

"""Has real clients look a tool up and read files through the `toolcrib` on PATH. `scripts/clients` runs this."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import click

from tests.clients.model import ScriptedModel
from tests.clients.programs import LOG_IN, PROGRAMS, Session
from tests.harness.people import PASSWORD, Browser

FILESYSTEM = Path(__file__).parents[2] / ".cache/npm/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
RECORDS = 4321


class Toolcrib:
    def __init__(self, home):
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(("TOOLCRIB_", "PYTHON"))}
        self._env["TOOLCRIB_HOME"] = str(home)

    def run(self, *arguments, input=None):
        done = subprocess.run(["toolcrib", *arguments], input=input, env=self._env, capture_output=True, text=True)
        if done.returncode:
            raise click.ClickException(f"`toolcrib {arguments[0]}` failed: {done.stderr}")
        return done

    @contextmanager
    def serving(self):
        command = ["toolcrib", "serve", "--port", "0"]
        with subprocess.Popen(command, env=self._env, stdout=subprocess.PIPE, text=True) as gateway:
            try:
                announced = next((line for line in gateway.stdout if "listening on" in line), None)
                if announced is None:
                    raise click.ClickException("The gateway did not start.")
                self._env["TOOLCRIB_PUBLIC_URL"] = announced.split()[-1]
                yield announced.split()[-1]
            finally:
                gateway.terminate()


@click.command()
@click.argument("clients", nargs=-1, type=click.Choice(list(PROGRAMS)))
def main(clients):
    # Outside the checkout, so that no client takes it for its project.
    folder = Path(tempfile.mkdtemp(prefix="toolcrib-clients-")).resolve()
    files = folder / "files"
    files.mkdir()
    (files / "note.txt").write_text(secrets.token_hex(16))
    (files / "records.json").write_text(json.dumps([{"id": number} for number in range(RECORDS)]))
    toolcrib = Toolcrib(folder / "toolcrib")
    failed = False
    with toolcrib.serving() as url:
        toolcrib.run("add", "files", "--", "node", FILESYSTEM, files)
        toolcrib.run("tenant", "set", "default", "--max-result-tokens", "1000")
        for client in clients or PROGRAMS:
            key = toolcrib.run("key", "add", client).stdout.strip()
            problems = problems_of(client, toolcrib, folder / client, files, ["--key", key], ["--key", client])
            failed |= report(f"{client} with a key", problems)
        toolcrib.run("tenant", "set", "default", "--oauth")
        for client in (each for each in clients or PROGRAMS if each in LOG_IN):
            toolcrib.run("user", "add", client, "--role", "member", "--password-stdin", input=PASSWORD)
            with Browser(url) as browser:
                browser.log_in(client)
                problems = problems_of(
                    client, toolcrib, folder / f"{client}-login", files, [], ["--user", client], browser
                )
                failed |= report(f"{client} logging in", problems)
    click.echo(f"Each client's output and its requests to the model are in {folder}.")
    sys.exit(failed)


def report(title, problems):
    problems = list(problems)
    click.echo("\n  ".join([f"{title}: {'FAILED' if problems else 'ok'}", *problems]))
    return bool(problems)


def problems_of(client, toolcrib, folder, files, connect_options, audit_filter, browser=None):
    folder.mkdir()
    printed = toolcrib.run("connect", client, *connect_options)
    steps, expected = zip(*script(files), strict=True)
    with ScriptedModel(steps, folder / "requests.jsonl") as model:
        try:
            PROGRAMS[client](Session(folder, model.url, printed.stdout, printed.stderr, browser))
        except subprocess.SubprocessError as error:
            yield str(error)

    if len(model.results) < len(steps):
        yield f"The model got through {len(model.results)} of its {len(steps)} calls."
    for text, result in zip(expected, model.results, strict=False):
        if text not in result:
            yield f"The model should have been shown {text!r}, and got {result[:400]}"

    rows = json.loads(toolcrib.run("audit", *audit_filter, "--json").stdout)
    audited = [(row["server"], row["tool"], row["status"]) for row in reversed(rows)]
    if audited != [("files", "read_text_file", "ok"), ("files", "read_text_file", "ok"), ("", "read_result", "ok")]:
        yield f"The audit log has {audited}."


def script(files):
    """Each step of the model, with some text that its result must hold."""

    def look_up(results):
        return "get_tool_schema", {"server": "files", "tools": ["read_text_file"]}

    def read(name):
        call = {"server": "files", "tool": "read_text_file", "arguments": {"path": str(files / name)}}
        return lambda results: ("invoke_tool", call)

    def count_records(results):
        handle = re.search(r'with handle \\+"([^"\\]+)', results[-1])
        return "read_result", {"handle": handle and handle[1], "query": "length(@)"}

    return [
        (look_up, "inputSchema"),
        (read("note.txt"), (files / "note.txt").read_text()),
        (read("records.json"), "Cut short"),
        (count_records, str(RECORDS)),
    ]


if __name__ == "__main__":
    main()

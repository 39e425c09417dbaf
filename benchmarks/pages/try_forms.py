import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import django
from django.template.loader import render_to_string
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from benchmarks.context.replay import Recording, replay, running_gateway
from benchmarks.report import table
from routerapp.catalog.schemas.examples import candidates
from routerapp.catalog.tools import Tool
from routerapp.core.wire import Json
from tests.admin.trying import filled_in
from tests.harness.tenant import Tenant
from tests.operations.traffic import admin_login

# Types a call into its tool's form, and returns the arguments of each call that the form then made.
Submit = Callable[[Json, Json], list[Json]]

_SERVER_ID = "from tenants.models import Server; print(Server.objects.latest('pk').pk)"


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--quick", is_flag=True, help="Submit each form in this process, with no gateway and no server.")
def main(folder: Path, quick: bool) -> None:
    """Submit the Try form of every tool in FOLDER, and compare what it sends with what was typed.

    A catalog is a JSON file with a server's `tools`, at any depth in the folder.
    """
    counts = Counter({"Catalogs": 0, "Tools": 0, "Calls": 0, "Arguments": 0, "Failures": 0})
    with _in_process() if quick else _through_a_gateway() as serving:
        for path, tools in _catalogs(folder):
            submit = serving(tools)
            counts.update(Catalogs=1, Tools=len(tools))
            for tool in tools:
                calls = _valid_calls(tool["inputSchema"])
                counts.update(Calls=len(calls), Arguments=sum(map(len, calls)))
                problems = [_problem(submit, tool, call) for call in calls]
                for problem in filter(None, problems if calls else ["No valid call could be made up."]):
                    counts.update(Failures=1)
                    click.echo(f"{path.relative_to(folder)}: {tool['name']}: {problem}", err=True)
    if not counts["Tools"]:
        raise click.UsageError(f"{folder} has no catalogs.")
    table(list(counts), [[f"{count:,}" for count in counts.values()]])
    raise SystemExit(bool(counts["Failures"]))


@contextmanager
def _in_process() -> Iterator[Callable[[list[Json]], Submit]]:
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from routerapp.admin.servers.try_tool import ArgumentsForm

    def submit(definition: Json, arguments: Json) -> list[Json]:
        tool = Tool("sample", definition["name"], definition)
        html = "".join(
            render_to_string("admin/parts/field.html", {"field": each}) for each in ArgumentsForm(tool, None)
        )
        form = ArgumentsForm(tool, filled_in(html, arguments))
        return [form.arguments] if form.is_valid() else []

    yield lambda tools: submit


@contextmanager
def _through_a_gateway() -> Iterator[Callable[[list[Json]], Submit]]:
    with running_gateway() as gateway:
        admin_login(gateway.http, gateway.admin_password)

        def serving(tools: list[Json]) -> Submit:
            tenant = replay(gateway, [Recording("sample", tools)])
            return partial(_post, tenant, tenant.cli("manage", "shell", "-v", 0, "-c", _SERVER_ID))

        yield serving


def _catalogs(folder: Path) -> Iterator[tuple[Path, list[Json]]]:
    for path in sorted(folder.rglob("*.json")):
        if "tools" in (catalog := json.loads(path.read_bytes())):
            yield path, catalog["tools"]


def _valid_calls(schema: Json) -> list[Json]:
    """Calls with every parameter, one for each alternative of their unions. Failing that, the smallest calls.

    Each is also tried with its strings as digits. `jsonschema` judges them, and not the gateway's own validator.
    """
    validator = validator_for(schema, Draft202012Validator)(schema)
    for wanted in ({**schema, "required": list(schema.get("properties", ()))}, schema):
        guesses = [guess for guess in candidates({"type": "object", **wanted}) if isinstance(guess, dict)]
        if valid := list(filter(validator.is_valid, guesses)):
            digits = dict(valid[0])
            for name, value in valid[0].items():
                if isinstance(value, str) and validator.is_valid(digits | {name: "12"}):
                    digits[name] = "12"
            return list({_text(call): call for call in [*valid, digits]}.values())
    return []


def _post(tenant: Tenant, server: str, tool: Json, arguments: Json) -> list[Json]:
    http, before = tenant.gateway.http, len(tenant.received())
    page = http.get(f"/admin/tenants/server/{server}/try/", params={"tool": tool["name"]}).raise_for_status()
    http.post(page.url, data=filled_in(page.text, arguments), headers={"origin": tenant.gateway.url})
    return [call["params"].get("arguments", {}) for call in tenant.received()[before:]]


def _problem(submit: Submit, tool: Json, arguments: Json) -> str | None:
    try:
        received = submit(tool, arguments)
    except KeyError as error:
        return f"The form has no place for {error}."
    return None if _text(received) == _text([arguments]) else f"Typed {_text(arguments)}, and sent {_text(received)}."


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True)

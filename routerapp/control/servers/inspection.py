"""Connects to servers live and stores what was learned. It reaches the network, so call it outside a transaction.

A server may take minutes to start, while it is downloaded. A command passes `on_wait`, and waits. A web request cannot
wait, so it gets a `StillStartingError`, and a thread stores the outcome later.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db import connections

from routerapp.catalog.decision import decide_each
from routerapp.catalog.listing import Listing
from routerapp.control.actor import Actor
from routerapp.control.servers.changes import override_warnings, pattern_warnings
from routerapp.core.protocol import LEFT_OUT_KEY
from routerapp.core.text import label, well_formed_json
from routerapp.core.wire import Json, as_object, as_text
from routerapp.store.accounts import spec_for
from routerapp.store.credentials import auth_for
from routerapp.store.snapshots import entry_of
from routerapp.store.specs import account_link, spec_of, this_host
from routerapp.store.states import outdate_accounts, record_failure, record_listing
from routerapp.upstream.errors import AccountNeededError, StillStartingError, UpstreamError
from routerapp.upstream.probe import Probe, probe
from routerapp.upstream.spec import ServerSpec
from tenants.models import Account, Server, Tenant

_AT_ONCE = 8

OnWait = Callable[[str], object]

# The servers that a thread is still waiting for, so that a second test starts no second download.
_starting: dict[tuple[int, str, str], StillStartingError] = {}


@dataclass(frozen=True)
class Inspection:
    server: Server
    outcome: Probe | UpstreamError
    duration_ms: float

    @property
    def error(self) -> UpstreamError | None:
        return self.outcome if isinstance(self.outcome, UpstreamError) else None

    @property
    def is_starting(self) -> bool:
        return isinstance(self.outcome, StillStartingError)

    @property
    def listing(self) -> Listing:
        return self.outcome.listing if isinstance(self.outcome, Probe) else Listing()

    @property
    def warnings(self) -> list[str]:
        if self.error:
            return []
        left_out = left_out_operations(self.server, self.listing)
        omissions = [f"{label(name)} is left out. {reason}" for name, reason in left_out.items()]
        patterns = pattern_warnings(self.server, [tool["name"] for tool in self.listing.tools])
        return patterns + override_warnings(self.server, self.listing) + omissions

    def as_json(self) -> Json:
        return {
            "ok": self.error is None,
            "error": well_formed_json(str(self.error or "")),
            "stderr_tail": well_formed_json(self.error.stderr_tail) if self.error else "",
            "tool_count": len(self.listing.tools),
            "protocol": self.outcome.era if isinstance(self.outcome, Probe) else None,
            "duration_ms": round(self.duration_ms, 1),
            "warnings": self.warnings,
        }


def inspect_server(actor: Actor, server: Server, on_wait: OnWait | None = None) -> Inspection:
    """Even a disabled one. A failure is part of the result, and `server` then shows the new state."""
    return inspect_servers(actor, [server], on_wait)[0]


def inspect_servers(actor: Actor, servers: Sequence[Server], on_wait: OnWait | None = None) -> list[Inspection]:
    for server in servers:
        actor.require_admin(server.tenant)
    return inspect_as(actor.user, servers, on_wait)


def inspect_as(user: User | None, servers: Sequence[Server], on_wait: OnWait | None = None) -> list[Inspection]:
    """A personal server is reached with this user's own account, or not at all. The caller has checked their rights."""
    specs = [_spec_for(server, user) for server in servers]
    if on_wait:
        inspections = asyncio.run(_probe_all(servers, specs, lambda each: on_wait(f"{each.server.name}: {each.error}")))
        for spec, inspection in zip(specs, inspections, strict=True):
            _record(spec, inspection.outcome)
    else:
        inspections = _BackgroundInspection(servers, specs).first_outcomes()
    for server in servers:
        server._state.fields_cache.pop("state", None)
    return inspections


def try_values(server: Server, user: User, values: Mapping[str, str]) -> UpstreamError | None:
    """Why the server does not work with these values of the person's. Nothing is stored."""
    spec = spec_for(server, user, values)
    try:
        asyncio.run(asyncio.wait_for(probe(spec, this_host(), auth_for), 2 * spec.connect_timeout))
    except TimeoutError:
        return UpstreamError("It did not answer in time.")
    except UpstreamError as error:
        return error
    return None


def left_out_operations(server: Server, listing: Listing) -> Json:
    """The operations of its OpenAPI document that are not tools, each with the reason."""
    return as_object(listing.server_info.get(LEFT_OUT_KEY)) if server.transport == Server.Transport.OPENAPI else {}


def tools_json(server: Server) -> list[Json]:
    """Each tool as last listed, or as accepted if it is pinned, with the rule that exposes or hides it."""
    entry = entry_of(server)
    decisions = decide_each(entry)
    tools = [
        {
            "name": name,
            "shown_name": tool.shown_name,
            "description": as_text(tool.definition.get("description")),
            "exposed": not decisions[name].is_hidden,
            "rule": decisions[name].basis,
            "input_schema": tool.definition.get("inputSchema"),
        }
        for name, tool in entry.all_tools.items()
    ]
    return [well_formed_json(tool) for tool in tools]


def _spec_for(server: Server, user: User | None) -> ServerSpec:
    is_connected = user and server.accounts.filter(user=user).connected().exists()
    return spec_for(server, user) if user and is_connected else spec_of(server)


def _record_personal(spec: ServerSpec, outcome: Probe | UpstreamError) -> None:
    """A failure is its person's alone. What an admin's account lists is also the sample that others see."""
    account = Account.objects.filter(pk=spec.owner.account_id).first() if spec.owner else None
    if account is None or account.user is None:
        return
    if not isinstance(outcome, Probe):
        record_failure(spec, outcome, account.principal_id)
        return
    record_listing(spec, outcome.listing, outcome.era, outcome.transport, account.principal_id)
    if Tenant.objects.managed_by(account.user).filter(pk=account.tenant_id).exists():
        record_listing(spec, outcome.listing, outcome.era, outcome.transport)


def _record(spec: ServerSpec, outcome: Probe | UpstreamError) -> None:
    if spec.is_personal:
        _record_personal(spec, outcome)
    elif isinstance(outcome, Probe):
        record_listing(spec, outcome.listing, outcome.era, outcome.transport)
        outdate_accounts(spec)
    else:
        record_failure(spec, outcome)


def _identity(spec: ServerSpec) -> tuple[int, str, str]:
    return spec.id, spec.revision, spec.generation


class _BackgroundInspection:
    """Probes in a thread that may outlive its request. If the process ends first, the reaper ends the servers."""

    def __init__(self, servers: Sequence[Server], specs: Sequence[ServerSpec]) -> None:
        self._first: dict[Server, Future[Inspection]] = {server: Future() for server in servers}
        self._specs: dict[Server, ServerSpec] = {}
        self._late: list[Server] = []
        self._first_are_recorded = threading.Event()
        for server, spec in zip(servers, specs, strict=True):
            if error := _starting.get(_identity(spec)):
                self._first[server].set_result(Inspection(server, error, 0))
            else:
                self._specs[server] = spec

    def first_outcomes(self) -> list[Inspection]:
        """Returns once each server has been listed, has failed or is found to be still starting."""
        threading.Thread(target=self._run, name="inspection", daemon=True).start()
        try:
            inspections = {server: first.result() for server, first in self._first.items()}
            for server, spec in self._specs.items():
                _record(spec, inspections[server].outcome)
        finally:
            self._first_are_recorded.set()
        return list(inspections.values())

    def _run(self) -> None:
        specs = self._specs
        try:
            inspections = asyncio.run(_probe_all(list(specs), list(specs.values()), self._hear, self._hear))
            self._first_are_recorded.wait()  # or "starting" could overwrite the outcome
            for inspection in inspections:
                if inspection.server in self._late:
                    _record(specs[inspection.server], inspection.outcome)
        except Exception as error:
            for first in self._first.values():
                if not first.done():
                    first.set_exception(error)
            raise
        finally:
            for server in self._late:
                _starting.pop(_identity(specs[server]), None)
            connections.close_all()

    def _hear(self, inspection: Inspection) -> None:
        server = inspection.server
        if isinstance(inspection.outcome, StillStartingError):
            _starting[_identity(self._specs[server])] = inspection.outcome
            self._late.append(server)
        if not self._first[server].done():
            self._first[server].set_result(inspection)


async def _probe_all(
    servers: Sequence[Server],
    specs: Sequence[ServerSpec],
    on_starting: Callable[[Inspection], object],
    on_outcome: Callable[[Inspection], object] = lambda _: None,
) -> list[Inspection]:
    turns = asyncio.Semaphore(_AT_ONCE)

    async def inspect(server: Server, spec: ServerSpec) -> Inspection:
        await turns.acquire()
        started, has_turn = time.monotonic(), True

        def so_far(outcome: Probe | UpstreamError) -> Inspection:
            return Inspection(server, outcome, (time.monotonic() - started) * 1000)

        def still_starting(error: StillStartingError) -> None:
            nonlocal has_turn
            if has_turn:
                has_turn = False
                turns.release()
                on_starting(so_far(error))

        try:
            inspection = so_far(await probe(spec, this_host(), auth_for, still_starting))
        except AccountNeededError as error:
            link = account_link(spec.tenant, spec.name)
            advice = f"{spec.name} is personal, so an admin tests it with their own account. Connect one at {link}"
            inspection = so_far(error.reworded(advice, ""))
        except UpstreamError as error:
            inspection = so_far(error)
        if has_turn:
            turns.release()
        on_outcome(inspection)
        return inspection

    return await asyncio.gather(*map(inspect, servers, specs))

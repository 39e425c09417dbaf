"""The one way to a tool, a prompt or a resource: a list of stages around a final handler."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass

from routerapp.catalog.decision import Scope
from routerapp.catalog.rules import Effect
from routerapp.core import mcp_tasks
from routerapp.core.wire import Json
from routerapp.gateway.calls import checks
from routerapp.gateway.calls.call import Call, Handler, Stage
from routerapp.gateway.calls.parking import Parking
from routerapp.gateway.calls.recording import Recorder
from routerapp.gateway.calls.tasks import TaskHandles
from routerapp.gateway.guards.approvals import Approvals
from routerapp.gateway.guards.in_flight import InFlight
from routerapp.gateway.guards.labels import Labels
from routerapp.gateway.guards.rates import Rates
from routerapp.gateway.results import redacting
from routerapp.gateway.results.paging import LargeResults

# Outermost first, each with whether it is on for the call.
_Stages = list[tuple[Stage, object]]


@dataclass(frozen=True)
class Destination:
    """Where a call goes once it has passed every stage."""

    handle: Handler
    is_audited: bool = True
    counts_in_flight: bool = True
    is_paged: bool = True


@dataclass(frozen=True)
class Pipeline:
    freshness: checks.Freshness
    parking: Parking
    recorder: Recorder
    labels: Labels
    rates: Rates
    in_flight: InFlight
    approvals: Approvals
    large_results: LargeResults
    task_handles: TaskHandles
    upstream: Destination
    # The tools that the gateway runs itself, by name.
    own_tools: Mapping[str, Destination]

    def run(self, call: Call, destination: Destination | None = None) -> Awaitable[Json]:
        destination = destination or (self.upstream if call.server else self.own_tools[call.name])
        return _Rest(self._stages(call, destination), destination.handle).run(call)

    def carry_on(self, call: Call, to: Destination) -> Awaitable[Json]:
        """For what a task sends later. Its call has been judged, counted and held already."""
        stages: _Stages = [
            (self.freshness.require, call.tenant.is_stale),
            (self.in_flight.limit, to.counts_in_flight and call.tenant.snapshot.settings["max_in_flight"]),
        ]
        scope = call.catalog.compiled.catalog.scope
        return _Rest([*stages, *self._on_results(call, to, scope)], to.handle).run(call)

    def _stages(self, call: Call, to: Destination) -> _Stages:
        tenant = call.tenant.snapshot
        spec = tenant.specs.get(call.server)
        scope = call.catalog.compiled.catalog.scope
        has_rate = Effect.LIMIT in scope.effects or call.principal.rate_limit or tenant.settings["rate_limit"]
        return [
            (self.parking.take_rounds, to.is_audited and (call.client.stateless or "requestState" in call.params)),
            (self.recorder.record, to.is_audited),
            (self.freshness.require, call.tenant.is_stale),
            (checks.require_account, to.is_audited and spec and spec.is_personal),
            (checks.validate, call.tool),
            (self.labels.carry, scope.carries_labels),
            (checks.decide, call.server),
            (redacting.refuse_markers, call.server and call.tool and not call.tool.read_only),
            (self.rates.limit, has_rate),
            (self.in_flight.limit, to.counts_in_flight and tenant.settings["max_in_flight"]),
            # After the limits, so that nobody is asked about a call which would be refused anyway.
            (self.approvals.hold, call.server),
            (self.recorder.commit, to.is_audited),
            (self.task_handles.issue, call.server and call.tool and mcp_tasks.is_declared(call.client.capabilities)),
            *self._on_results(call, to, scope),
        ]

    def _on_results(self, call: Call, to: Destination, scope: Scope) -> _Stages:
        return [
            (self.large_results.page, to.is_paged and call.tenant.snapshot.options.max_result_tokens and call.tool),
            (self.labels.leave, scope.carries_labels and to.is_audited and call.server),
            (redacting.redact, Effect.REDACT in scope.effects),
        ]


class _Rest:
    """The stages that one call has yet to enter. Each stage calls on at most once."""

    def __init__(self, stages: _Stages, handle: Handler) -> None:
        self._stages, self._handle = iter(stages), handle

    def run(self, call: Call) -> Awaitable[Json]:
        for stage, is_on in self._stages:
            if is_on:
                return stage(call, self.run)
        return self._handle(call)

"""The template that asks before private data goes out: which ordinary rules it makes, and how it reads them back.

The rules name what was left unticked, so that they cover a server which is added later.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError
from django.db import transaction

from routerapp.catalog.filters import literal_pattern, matching_pattern, unmatched
from routerapp.catalog.rules import Effect
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.conditions.writing import Check, domains_named_in, write_condition
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.rules.changes import check_rule, remove_rule, save_rule
from routerapp.control.versions import version_of
from routerapp.core.wire import Json, as_object
from routerapp.store.rules import rule_of
from tenants.models import Rule, Tenant

UNTRUSTED, PRIVATE, OUTBOUND, MAIL = NAMES = ("data-untrusted", "data-private", "data-outbound", "data-mail")

# A server's own annotations leave labels of these two names too.
_HAS_READ_BOTH = '"untrusted" in seen && "sensitive" in seen'
_MESSAGE = "This agent has read text from strangers and private data, and now sends something out."
_RECIPIENTS = re.compile(r"(?:to|b?cc)(?:_?(?:emails?|address(?:es)?|recipients?))?|recipients?", re.IGNORECASE)
_MORE_RECIPIENTS = re.compile(r".*(?:recipient|attendee|invitee).*|(?:reply|forward|send)_?to", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class DataFlow:
    # Names of servers.
    untrusted: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)
    # Globs of tools.
    outbound: list[str] = field(default_factory=list)
    own_domains: list[str] = field(default_factory=list)
    watch: bool = False


def stored_rules(tenant: Tenant) -> dict[str, Rule]:
    return {rule.name: rule for rule in tenant.rules.filter(name__in=NAMES)}


def flow_version(stored: dict[str, Rule], servers: Sequence[ServerEntry]) -> str:
    """With the servers and tools, since one that the page did not show would be saved as unticked."""
    shown = [(server.name, sorted(server.all_tools)) for server in servers]
    return hashlib.sha256(ascii((version_of(stored.values()), shown)).encode()).hexdigest()


def flow_in(stored: dict[str, Rule], servers: Sequence[ServerEntry]) -> DataFlow:
    rules = {name: rule_of(row) for name, row in stored.items()}

    def covers(names: Iterable[str], server: ServerEntry, tool: Tool | None = None) -> bool:
        return any(rules[name].covers(server, tool) for name in names if name in rules)

    flow = DataFlow(
        untrusted=[server.name for server in servers if covers([UNTRUSTED], server)],
        private=[server.name for server in servers if covers([PRIVATE], server)],
        own_domains=domains_named_in(stored.get(MAIL, Rule()).unless),
        watch=stored.get(OUTBOUND, Rule()).watch,
    )
    for server in servers:
        tools = list(server.all_tools.values()) or [Tool(server.name, "any", {})]
        ticked = [tool for tool in tools if covers([OUTBOUND, MAIL], server, tool)]
        flow.outbound.extend([whole_server(server)] if len(ticked) == len(tools) else map(pattern_of, ticked))
    return flow


def suggested_flow(servers: Sequence[ServerEntry]) -> DataFlow:
    """From the tools' annotations. A tool that says nothing is taken to do all three, as is a server not yet listed."""
    flow = DataFlow()
    for server in servers:
        tools = server.all_tools.values()
        if server.never_listed or any(map(_brings_in, tools)):
            flow.untrusted.append(server.name)
        if server.never_listed or any(map(_reads_private, tools)):
            flow.private.append(server.name)
        if server.never_listed or (tools and all(map(_sends_out, tools))):
            flow.outbound.append(whole_server(server))
        else:
            flow.outbound.extend(pattern_of(tool) for tool in tools if _sends_out(tool))
    return flow


def check_flow(actor: Actor, tenant: Tenant, flow: DataFlow, servers: Sequence[ServerEntry]) -> list[Rule]:
    """The rules as they would be saved."""
    stored = stored_rules(tenant)
    wanted = _settings_for(flow, servers, stored)
    return [check_rule(actor, stored.get(name, Rule(tenant=tenant)), wanted[name]).draft for name in wanted]


@transaction.atomic
def save_flow(actor: Actor, tenant: Tenant, flow: DataFlow, servers: Sequence[ServerEntry], version: str) -> None:
    """`version` is that of what the person was shown."""
    actor.require_admin(tenant)
    stored = stored_rules(locked(tenant))
    if version != flow_version(stored, servers):
        raise ValidationError(
            "These rules, or the servers or their tools, were changed elsewhere while the page was open. "
            "Check the ticks and save again, or open the page afresh."
        )
    wanted = _settings_for(flow, servers, stored)
    for name, settings in wanted.items():
        save_rule(actor, stored.get(name, Rule(tenant=tenant)), settings)
    for name in stored.keys() - wanted.keys():
        remove_rule(actor, stored[name])


def _settings_for(flow: DataFlow, servers: Sequence[ServerEntry], stored: dict[str, Rule]) -> dict[str, Json]:
    """The settings of each rule that the flow needs, by name. What else was set on a stored rule is left to it."""
    ticks = (flow.untrusted, flow.private, flow.outbound)
    if stored and not any(ticks):
        return {}
    if not all(ticks):
        raise ValidationError(
            "Tick at least one server with strangers' text, one with private data, and one tool that sends things out."
        )
    mail_tools = _mail_tools(flow, servers) if flow.own_domains else []
    holding = {"effect": Effect.CONFIRM.value, "when": _HAS_READ_BOTH, "watch": flow.watch}
    mail_patterns = list(map(pattern_of, mail_tools))
    spared = [*_excepted_by_hand(stored, servers), *_unticked_tools(flow, servers), *mail_patterns]
    wanted: dict[str, Json] = {
        UNTRUSTED: _labelling("untrusted", flow.untrusted, servers),
        PRIVATE: _labelling("sensitive", flow.private, servers),
        OUTBOUND: {**holding, "tools": ["*"], "except_tools": spared},
    }
    if mail_tools:
        arguments: dict[str, Json] = {name: {} for tool in mail_tools for name in recipients_among(tool.parameters)}
        to_colleagues = write_condition(Check.DOMAINS, arguments, flow.own_domains)
        wanted[MAIL] = {**holding, "tools": mail_patterns, "unless": to_colleagues}
    for name in wanted.keys() & {OUTBOUND, MAIL} - stored.keys():
        wanted[name]["message"] = _MESSAGE
    return {name: {"name": name, **settings} for name, settings in wanted.items()}


def _labelling(label: str, ticked: list[str], servers: Sequence[ServerEntry]) -> Json:
    spared = [whole_server(server) for server in servers if server.name not in ticked]
    return {"effect": Effect.LABEL.value, "label": label, "servers": [], "tools": [], "except_tools": spared}


def _unticked_tools(flow: DataFlow, servers: Sequence[ServerEntry]) -> Iterator[str]:
    ticks = set(flow.outbound)
    for server in servers:
        if whole_server(server) not in ticks:
            unticked = [each for each in map(pattern_of, server.all_tools.values()) if each not in ticks]
            yield from [whole_server(server)] if len(unticked) == len(server.all_tools) else unticked


def _excepted_by_hand(stored: dict[str, Rule], servers: Sequence[ServerEntry]) -> list[str]:
    """The globs that no box on the page stands for. The template's own all name a server."""
    names = [name for server in servers for name in server.all_tools]
    return unmatched((each for each in stored.get(OUTBOUND, Rule()).except_tools if "/" not in each), names)


def pattern_of(tool: Tool) -> str:
    return literal_pattern(tool.qualified_name)


def whole_server(server: ServerEntry) -> str:
    return f"{literal_pattern(server.name)}/*"


def recipients_among(arguments: Iterable[str]) -> list[str]:
    return [name for name in arguments if _RECIPIENTS.fullmatch(name) or _MORE_RECIPIENTS.fullmatch(name)]


def _mail_tools(flow: DataFlow, servers: Iterable[ServerEntry]) -> list[Tool]:
    """Of those that send things out, the ones that name their recipients."""
    tools = (tool for server in servers for tool in server.all_tools.values())
    addressed = (tool for tool in tools if any(map(_RECIPIENTS.fullmatch, tool.parameters)))
    return [tool for tool in addressed if matching_pattern(flow.outbound, tool.name, tool.server)]


def _hint(tool: Tool, name: str) -> object:
    return as_object(tool.definition.get("annotations")).get(name)


def _may_read(tool: Tool) -> bool:
    return tool.read_only or _hint(tool, "readOnlyHint") is None


def _brings_in(tool: Tool) -> bool:
    return _may_read(tool) and _hint(tool, "openWorldHint") is not False


def _reads_private(tool: Tool) -> bool:
    return _may_read(tool) and _hint(tool, "openWorldHint") is not True


def _sends_out(tool: Tool) -> bool:
    """One that only reads the open world does too, since a URL can carry data."""
    is_open = _hint(tool, "openWorldHint")
    return is_open is True or (is_open is not False and not tool.read_only)

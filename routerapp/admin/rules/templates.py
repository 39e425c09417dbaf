"""The common rules. A template fills in the rule's form, and asks only for what it cannot know."""

from dataclasses import dataclass, field

from routerapp.catalog.rules import Effect
from routerapp.conditions.writing import Check
from routerapp.core.wire import Json

# The first makes several rules, and has a page of its own.
DATA_FLOW, BLANK = "data-flow", "blank"


@dataclass(frozen=True)
class Template:
    title: str
    summary: str
    initial: Json
    # The fields that must be filled in, or the rule would cover far more than its title says. Each has its label.
    asks: dict[str, str] = field(default_factory=dict)
    # Others that are shown with those.
    shows: tuple[str, ...] = ()


TEMPLATES = {
    "read-only": Template(
        "A group may only read",
        "Its people lose every tool that is not read-only, in all their keys and apps.",
        {"effect": Effect.DENY, "writes": True, "message": "Your group may only read."},
        {"groups": "Groups that may only read"},
    ),
    "reserved-server": Template(
        "A server only for one group",
        "Nobody else sees its tools, prompts or resources.",
        {"effect": Effect.DENY, "message": "This server is kept for another group."},
        {"servers": "Servers", "unless_groups": "Groups that keep them"},
    ),
    "queries-only": Template(
        "SQL held to queries",
        "A statement that could change anything is refused.",
        {"effect": Effect.DENY, "test": Check.READS_ONLY, "message": "Send one query that changes nothing."},
        {"tools": "Tools that run SQL", "arguments": "Argument with the statement", "allowed": "SQL dialect"},
    ),
    "outside-mail": Template(
        "Mail outside needs confirming",
        "The person says yes before mail goes to a domain that is not yours.",
        {"effect": Effect.CONFIRM, "test": Check.DOMAINS, "message": "This mail goes outside the company."},
        {"tools": "Tools that send mail", "arguments": "Arguments with recipients", "allowed": "Your own domains"},
    ),
    "one-folder": Template(
        "Files kept in a folder",
        "A path outside it is refused. The rule cannot see where a link leads.",
        {"effect": Effect.DENY, "test": Check.UNDER, "message": "Give a full path inside the allowed folder."},
        {"tools": "Tools that take a path", "arguments": "Arguments with paths", "allowed": "Allowed folders"},
    ),
    "stop": Template(
        "Stop a tool now",
        "It is hidden and refused for everyone, as soon as you save.",
        {"effect": Effect.DENY, "message": "This tool is stopped for now."},
        {"tools": "Tools to stop"},
    ),
    "rate": Template(
        "A rate for each person",
        "All of a person's keys and apps count together.",
        {"effect": Effect.LIMIT, "rate": "60/minute"},
        shows=("rate", "servers"),
    ),
    "redact": Template(
        "Redact cards and secrets",
        "They are taken out of what servers send, before the model sees it.",
        {"effect": Effect.REDACT, "kinds": ["secret", "card"]},
        shows=("kinds", "servers"),
    ),
    DATA_FLOW: Template(
        "Ask before private data goes out",
        "An agent that has read strangers' text and private data needs a yes before it sends anything.",
        {},
    ),
    BLANK: Template("A rule of your own", "Say whom, what and when, and choose the effect.", {}),
}

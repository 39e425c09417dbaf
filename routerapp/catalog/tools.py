"""A server and its tools, as the catalog knows them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from routerapp.catalog import apps
from routerapp.catalog.filters import ToolFilter, matching_pattern
from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.catalog.options import Level
from routerapp.catalog.overrides import NO_OVERRIDE, Override
from routerapp.catalog.schemas.hiding import declared_arguments
from routerapp.catalog.schemas.validation import Checker, InvalidArgumentsError, as_arguments
from routerapp.core.errors import ToolcribError
from routerapp.core.tasks import computed_once
from routerapp.core.wire import Json, as_object, as_text, is_small

_QUICKLY_COMPILED = 1000


class NeedsPersonError(ToolcribError):
    def __init__(self) -> None:
        super().__init__(
            "This tool is told which person calls it, and this caller is not a person. "
            "Use a personal key, or log in with OAuth."
        )


@dataclass(frozen=True)
class Tool:
    server: str
    # The server's name for it, by which filters, rules, pins and the audit log know it.
    name: str
    # As the server gave it.
    original: Json
    read_only: bool = False
    # By its own annotation or its library entry, whatever the tenant says.
    read_only_by_origin: bool = False
    direct: bool = False
    validate: bool = True
    pinned: bool = False
    override: Override = NO_OVERRIDE
    # Whether another of the server's tools has the name that its override gives it.
    is_name_taken: bool = False

    @property
    def qualified_name(self) -> str:
        return f"{self.server}/{self.name}"

    @property
    def shown_name(self) -> str:
        return self.name if self.is_name_taken else self.override.name or self.name

    @property
    def shown_path(self) -> str:
        return f"{self.server}/{self.shown_name}"

    @computed_once
    def definition(self) -> Json:
        """As it is shown. Its description and schemas are read from this."""
        return self.original if self.override is NO_OVERRIDE else self.override.reshaped(self.original)

    @property
    def original_schema(self) -> Json:
        return as_object(self.original.get("inputSchema"))

    @computed_once
    def misfit(self) -> str:
        """Why its override does not fit it, if it does not."""
        if self.is_name_taken:
            return f"another tool is named {self.override.name}"
        return self.override.misfit(self.original_schema, self.validate)

    @property
    def description(self) -> str:
        return as_text(self.definition.get("description")).strip()

    @computed_once
    def input_schema(self) -> Json:
        schema = as_object(self.definition.get("inputSchema"))
        return schema if "type" in schema else {"type": "object", **schema}

    @property
    def output_schema(self) -> Json:
        return as_object(self.definition.get("outputSchema"))

    @property
    def parameters(self) -> Json:
        return as_object(self.input_schema.get("properties"))

    @property
    def for_model(self) -> bool:
        return apps.is_visible_to("model", self.definition)

    @property
    def for_app(self) -> bool:
        return apps.is_visible_to("app", self.definition)

    @property
    def problem(self) -> str | None:
        """Why calls to this tool are forwarded unvalidated, though its server is set to validate."""
        if not self.validate:
            return None
        if not isinstance(self.definition.get("inputSchema", {}), dict):
            return "Its schema is not an object."
        return self._checker.problem

    @computed_once
    def has_small_schema(self) -> bool:
        return is_small(self.input_schema, _QUICKLY_COMPILED)

    def with_fixed(self, given: object, user: str) -> object:
        """The caller's arguments under the fixed ones. What is no object stays, for `check` to refuse."""
        if not self.override.fixed:
            return given
        if self.override.names_the_user and not user:
            raise NeedsPersonError
        try:
            return self.override.unfixed(as_arguments(given), self._declared) | self.override.values_for(user)
        except InvalidArgumentsError:
            return given

    def check(self, arguments: object) -> Json:
        """The arguments to forward, or InvalidArgumentsError. Fixed ones pass as they are."""
        if not self.validate:
            return as_arguments(arguments)
        if not self.override.fixed:
            return self._checker.check(arguments)
        free = dict(as_arguments(arguments))
        fixed = {name: free.pop(name) for name in self.override.fixed if name in free}
        return self._checker.check(free) | fixed

    @computed_once
    def _declared(self) -> set[str]:
        return declared_arguments(self.input_schema)

    @computed_once
    def _checker(self) -> Checker:
        return Checker(self.input_schema)


@dataclass(frozen=True, kw_only=True)
class ServerEntry:
    name: str
    prefix: str
    description: str = ""
    level: Level | None = None
    listing: Listing = field(default_factory=Listing)
    filter: ToolFilter = field(default_factory=ToolFilter)
    direct_tools: tuple[str, ...] = ()
    approval_tools: tuple[str, ...] = ()
    read_only_tools: tuple[str, ...] = ()
    # Of its library entry, if it has one.
    library_name: str = ""
    library_read_only_tools: tuple[str, ...] = ()
    # By the server's name for the tool.
    overrides: Mapping[str, Override] = field(default_factory=dict)
    pinned: bool = False
    withheld: frozenset[str] = frozenset()
    validate: bool = True
    status: ServerStatus = ServerStatus.OK
    reason: str = ""
    # Where the person connects an account. Empty unless the server is personal and the principal is a person.
    account_link: str = ""

    @computed_once
    def all_tools(self) -> Mapping[str, Tool]:
        """Hidden ones too. Every key's catalog shares these, and with them the compiled validators."""
        listed = {definition["name"]: definition for definition in self.listing.tools}
        new_names = (each.name for name, each in self.overrides.items() if name in listed and each.name != name)
        uses = Counter([*listed, *filter(None, new_names)])
        return {name: self._tool(definition, uses) for name, definition in listed.items()}

    @computed_once
    def own_names(self) -> Mapping[str, str]:
        """Of the renamed tools, by the names that are shown."""
        return {tool.shown_name: name for name, tool in self.all_tools.items() if tool.shown_name != name}

    def override_problem(self, tool: str) -> str:
        if tool not in self.all_tools:
            return "The server does not list this tool."
        misfit = self.all_tools[tool].misfit
        return misfit and f"The tool is withheld: {misfit}."

    @property
    def never_listed(self) -> bool:
        return self.status != ServerStatus.OK and not self.listing.tools

    @computed_once
    def has_app(self) -> bool:
        return any(apps.pages_of(tool.definition) or not tool.for_model for tool in self.all_tools.values())

    def _tool(self, definition: Json, uses: Counter[str]) -> Tool:
        name = definition["name"]
        override = self.overrides.get(name, NO_OVERRIDE)
        annotated = as_object(definition.get("annotations")).get("readOnlyHint") is True
        by_origin = annotated or bool(matching_pattern(self.library_read_only_tools, name))
        return Tool(
            self.name,
            name,
            definition,
            read_only=by_origin or bool(matching_pattern(self.read_only_tools, name)),
            read_only_by_origin=by_origin,
            direct=bool(matching_pattern(self.direct_tools, name)),
            validate=self.validate,
            pinned=self.pinned,
            override=override,
            is_name_taken=override.name != name and uses[override.name] > 1,
        )

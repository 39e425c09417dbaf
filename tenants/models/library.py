"""An entry of the library: a server that an operator has vetted, and that any tenant's admin may add."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from routerapp.core.inputs import (
    INPUT_NAME,
    command_problem,
    folders_of_inputs,
    inputs_in,
    mentions_input,
    text_problem,
    url_problem,
    value_problems,
)
from tenants.fields import EncryptedJSONField, VerbatimJSONField
from tenants.models.credentials import HOST_VARIABLES, ROUTING_HEADERS
from tenants.models.server_checks import problems_of
from tenants.models.server_settings import AbstractServer
from tenants.setting import names_of
from tenants.validators import validate_text

# What an input is, unless the operator says otherwise. With no default, a tenant must give it.
UNDECLARED_INPUT: Mapping[str, Any] = {"help": "", "secret": True, "default": None}

_MOST_INPUTS = 50
_PROXY_HEADERS = re.compile(r"(x-)?(forwarded|original|rewrite|envoy)(-.*)?|x-host|connection|upgrade", re.IGNORECASE)
_NETWORK_VARIABLES = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_.*|.*_CA_(BUNDLE|CERTS)|NODE_TLS_.*|HOSTALIASES|GCONV_PATH|GLIBC_TUNABLES",
    re.IGNORECASE,
)
# Outside a sandbox, a variable that names a program, a file or more options reaches the whole host.
_UNCONFINED_VARIABLES = re.compile(
    r"(.*_)?(PATHS?|HOME|DIRS?|DIRECTORY|FOLDER|ROOT|FILE|CONFIG|CREDENTIALS|OPTS|OPTIONS|ARGS|FLAGS|COMMAND|CMD|BIN"
    r"|EXECUTABLE|SCRIPT|SHELL|EDITOR|PAGER|BROWSER|ASKPASS)|(PYTHON|NODE_|PERL|BASH|XDG_|DOTNET_|OPENSSL_).*"
    r"|CLASSPATH|KUBECONFIG|GOFLAGS|GOPROXY|TMPDIR|IFS|PS4|SHELLOPTS|ZDOTDIR",
    re.IGNORECASE,
)


def validate_inputs(value: object) -> None:
    if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
        raise ValidationError("Give an object that maps each input's name to its help, secret and default.")
    if len(value) > _MOST_INPUTS:
        raise ValidationError(f"An entry may have {_MOST_INPUTS} inputs at most.")
    for name, given in value.items():
        if not re.fullmatch(INPUT_NAME, str(name)):
            raise ValidationError("An input's name has up to 64 letters, digits and _, and starts with no digit.")
        if given.keys() - UNDECLARED_INPUT.keys():
            raise ValidationError(f"{name}: An input has only help, secret and default.")
        help, secret, default = ({**UNDECLARED_INPUT, **given}[key] for key in UNDECLARED_INPUT)
        if not (isinstance(help, str) and isinstance(secret, bool) and isinstance(default, str | None)):
            raise ValidationError(f"{name}: Its help and default are strings, and secret is true or false.")
        validate_text(help)
        if secret and default:
            raise ValidationError(f"{name}: Tenants see a default, so an input that has one cannot be secret.")


class LibraryEntry(AbstractServer):
    """A server that is made from it holds a copy of its connection, which `control.library` keeps current."""

    # These are each tenant's to choose.
    enabled = None  # type: ignore[assignment]
    prefix = None

    headers = EncryptedJSONField(default=dict, blank=True, editable=False)
    env = EncryptedJSONField(default=dict, blank=True, editable=False)
    # By the NAME in `${input:NAME}`, each with the keys of `UNDECLARED_INPUT`.
    inputs = VerbatimJSONField(default=dict, blank=True, editable=False, validators=[validate_inputs])
    # Those that nothing uses now, in case their use comes back.
    unused_inputs = VerbatimJSONField(default=dict, blank=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "library entries"
        constraints = [models.UniqueConstraint(fields=["name"], name="one_entry_per_name")]

    @property
    def used_inputs(self) -> tuple[str, ...]:
        return inputs_in([self.url, *self.args, *self.headers.values(), *self.env.values()])

    def filled(self, given: Mapping[str, str]) -> dict[str, str]:
        """A tenant's values, and the defaults of the rest. An input that has neither is left out."""
        values = {name: given.get(name, each["default"]) for name, each in self.inputs.items()}
        return {name: value for name, value in values.items() if value is not None}

    def paths_for(self, given: Mapping[str, str]) -> dict[str, Path]:
        """Where each input leads that stands in a path which all tenants' servers can reach."""
        own = [Path(folder) for folder in (self.tenant_folder, self.person_folder, "/server-home") if folder]
        folders, values = folders_of_inputs([*self.args, *self.env.values()]), self.filled(given)
        shared = {name: Path(each) for name, each in folders.items() if not any(map(Path(each).is_relative_to, own))}
        return {name: folder / values[name].strip("/") for name, folder in shared.items() if name in values}

    def value_problems(self, given: Mapping[str, str]) -> dict[str, str]:
        return value_problems(self.filled(given), self.args, [self.url, *self.headers.values(), *self.env.values()])

    def clean(self) -> None:
        if problems := problems_of(self) | dict(self._place_problems()) | dict(self._mapping_problems()):
            raise ValidationError(problems)

    def _place_problems(self) -> Iterator[tuple[str, str]]:
        for name in names_of(LibraryEntry, connection=True):
            if name not in ("url", "args") and mentions_input(str(getattr(self, name))):
                yield (
                    name,
                    "${input:NAME} may stand only in a header, a variable, an argument, or the URL's path or query.",
                )
        if problem := url_problem(self.url):
            yield "url", problem
        elif self.personal and mentions_input(self.url):
            yield "url", "A sign-in shows the URL to each person, so it cannot hold an input. Put it in a header."
        if not self.sandbox and any(map(mentions_input, self.args)):
            yield "args", "An input may stand in an argument only if the entry is sandboxed. Pass it in a variable."
        elif problem := command_problem(self.command, self.args):
            yield "args", problem

    def _mapping_problems(self) -> Iterator[tuple[str, str]]:
        for name, value in self.headers.items():
            if problem := _value_problem(name, value, ROUTING_HEADERS, _PROXY_HEADERS):
                yield "headers", problem
        unconfined = () if self.sandbox else (_UNCONFINED_VARIABLES,)
        for name, value in self.env.items():
            if problem := _value_problem(name, value, HOST_VARIABLES, _NETWORK_VARIABLES, *unconfined):
                yield "env", problem
        for name, problem in self.value_problems({}).items():
            yield "inputs", f"The default of {name}: {problem}"


def _value_problem(name: str, value: str, *never: re.Pattern[str]) -> str | None:
    if mentions_input(name):
        return "A name cannot hold ${input:NAME}."
    if mentions_input(value) and any(pattern.fullmatch(name) for pattern in never):
        return f"{name}: It decides what is run or reached, so it cannot hold ${{input:NAME}}."
    problem = text_problem(value)
    return problem and f"{name}: {problem}"

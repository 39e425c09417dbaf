"""`${NAME}`, `${NAME:-default}` and `${file:/path}` in a server's settings.

`$${NAME}` is a literal `${NAME}`; any other `$` is text.
`${personal:NAME}` and `${input:NAME}` are filled in the same pass, so that no value is ever read as a placeholder.
"""

import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from dotenv import dotenv_values

from routerapp.core.inputs import INPUT, inputs_in, value_problems, written
from routerapp.core.masking.credentials import credentials_among, parts_of
from routerapp.core.masking.known import KnownSecrets
from routerapp.core.personal import PERSONAL
from routerapp.upstream import secret_files
from routerapp.upstream.errors import AccountNeededError, UpstreamError
from routerapp.upstream.spec import Host, OAuthSpec, ServerSpec

_VARIABLE = r"(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^}]*))?"
# A path holds no other placeholder, so that no value can choose the file.
_FILE = r"file:(?P<file>[^${}\x00]+)"
PLACEHOLDER = re.compile(rf"\$(?P<escaped>\$)?\{{(?:{_VARIABLE}|{_FILE})\}}")
RESERVED_PREFIX = "TOOLCRIB_"


def expand(spec: ServerSpec, host: Host) -> ServerSpec:
    """Raises `UpstreamError` if a variable is unset or a header cannot be sent."""
    return Expansion(spec, host).expanded()


def files_read_by(spec: ServerSpec, host: Host) -> dict[str, bytes | str]:
    """What `secret_files.content_of` gives now for each file that a connection would read."""
    expansion = Expansion(spec, host)
    with suppress(UpstreamError):
        expansion.expanded()
    return expansion.files


def without_files(text: str) -> str:
    return PLACEHOLDER.sub(lambda match: "" if match["file"] else match[0], text)


def input_error(spec: ServerSpec) -> UpstreamError | None:
    """A change to its library entry may leave a server without a value, or with one that no longer fits its place."""
    if spec.inputs is None:
        return None
    texts = (spec.url, *spec.headers.values(), *spec.env.values())
    if missing := [name for name in inputs_in((*spec.args, *texts)) if name not in spec.inputs]:
        return UpstreamError(f"An admin of the tenant must give a value for the input {', '.join(missing)}.")
    for name, problem in value_problems(spec.inputs, spec.args, texts).items():
        return UpstreamError(f"An admin of the tenant must give another value for the input {name}. {problem}")
    return None


def escape(text: str) -> str:
    """The spelling of `text` that expands to itself."""
    return PLACEHOLDER.sub(r"$\g<0>", text)


class Expansion:
    """One pass over one server. It remembers what was put in, so that it can be masked."""

    def __init__(self, spec: ServerSpec, host: Host) -> None:
        self._spec = spec
        self._host = host
        self._unset: dict[str, None] = {}
        self._values: dict[str, str] = {}
        self.files: dict[str, bytes | str] = {}

    def known_secrets(self, expanded: ServerSpec) -> KnownSecrets:
        """A file's text is a credential whatever it looks like, and wherever it stands."""
        known = expanded.known_secrets(self._values)
        for text in map(self._file_text, self.files):
            known.add(*parts_of(text), *credentials_among([("", text)]))
        return known

    def expanded(self) -> ServerSpec:
        spec = self._spec
        if spec.lacks_account:
            raise AccountNeededError
        if error := input_error(spec):
            raise error
        spec = replace(
            spec,
            args=tuple(map(self._filled, spec.args)),
            url=self._filled(spec.url),
            env={name: self._filled(value, personal=True) for name, value in spec.env.items()},
            headers={name: self._filled(value, personal=True) for name, value in spec.headers.items()},
        )
        if spec.host_access:
            spec = replace(
                spec,
                command=self._text(spec.command),
                openapi=self._text(spec.openapi),
                cwd=self._text(spec.cwd),
                roots=tuple(map(self._text, spec.roots)),
                read_paths=tuple(map(self._text, spec.read_paths)),
                write_paths=tuple(map(self._text, spec.write_paths)),
                tenant_folder=self._text(spec.tenant_folder),
                person_folder=self._text(spec.person_folder),
                client_key=self._text(spec.client_key),
                oauth=spec.oauth and self._oauth(spec.oauth),
            )
        for path in self.files:
            secret_files.check_not_writable(path, spec)
        if self._unset:
            raise UpstreamError(" ".join(map(_explain_unset, self._unset)))
        for name, value in spec.headers.items():
            if re.search(r"[\r\n\0]", name + value):
                raise UpstreamError(f"The header {name!r} holds a line break or a NUL, which cannot be sent.")
        return spec

    def _oauth(self, oauth: OAuthSpec) -> OAuthSpec:
        return replace(
            oauth,
            client_id=self._text(oauth.client_id),
            client_secret=self._text(oauth.client_secret),
            scope=self._text(oauth.scope),
            token_url=self._text(oauth.token_url),
            issuer=self._text(oauth.issuer),
            redirect_uri=self._text(oauth.redirect_uri),
            auth_params={name: self._text(value) for name, value in oauth.auth_params.items()},
            resource=self._text(oauth.resource),
        )

    def _filled(self, text: str, *, personal: bool = False) -> str:
        applies = {PERSONAL: personal, INPUT: self._spec.inputs is not None, PLACEHOLDER: self._spec.host_access}
        patterns = [each.pattern for each in applies if applies[each]]
        return re.sub("|".join(patterns), self._substitute_any, text) if patterns else text

    def _substitute_any(self, match: re.Match[str]) -> str:
        if match.lastgroup == "input":
            return written(match, self._spec.inputs or {})
        if match.lastgroup != "asked":
            return self._substitute(match)
        if match["literal"]:
            return match[0][1:]
        if self._spec.owner is None:
            raise AccountNeededError
        return self._spec.owner.values[match["asked"]]

    def _text(self, text: str) -> str:
        return PLACEHOLDER.sub(self._substitute, text)

    def _substitute(self, match: re.Match[str]) -> str:
        if match["escaped"]:
            return match[0][1:]
        if match["file"]:
            return self._file_text(match["file"])
        name, default = match["name"], match["default"]
        value = self._look_up(name)
        if not value and default is not None:
            return default
        if value is not None:
            self._values[name] = value
            return value
        # Wrappers such as mcp-remote expand the server's own variables themselves.
        if match[0] in self._spec.env.get(name, match[0]):
            self._unset[name] = None
        return match[0]

    def _file_text(self, path: str) -> str:
        if path not in self.files:
            secret_files.check_path(path, self._host)
            self.files[path] = secret_files.content_of(path)
        return secret_files.text_of(path, self.files[path])

    def _look_up(self, name: str) -> str | None:
        if name.upper().startswith(RESERVED_PREFIX):
            return None
        return os.environ[name] if name in os.environ else self._from_files.get(name)

    @cached_property
    def _from_files(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in reversed(self._host.env_files):
            try:
                values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
            except OSError as error:
                raise UpstreamError(f"Cannot read {path}: {error.strerror}.") from None
            except UnicodeError:
                raise UpstreamError(f"Cannot read {path}: it is not UTF-8 text.") from None
            found |= {name: value for name, value in values.items() if value is not None}
        return found


def _explain_unset(name: str) -> str:
    if name.upper().startswith(RESERVED_PREFIX):
        return f"The variable {name} cannot be used: names that start with {RESERVED_PREFIX} never expand."
    return f"The variable {name} is not set in the gateway's environment or its .env file."

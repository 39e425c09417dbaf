"""What a server is told that its client can do, and whose roots it gets."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from routerapp.catalog import apps
from routerapp.core.errors import RpcError
from routerapp.core.protocol import METHOD_NOT_FOUND
from routerapp.core.tasks import is_set_within
from routerapp.core.wire import Json, as_object
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.parties import Caller
from routerapp.upstream.session.questions import CAPABILITY_OF, LIST_ROOTS, RELAYED_CAPABILITIES
from routerapp.upstream.spec import ServerSpec

# A server does not say when it has applied new roots, and server-filesystem first checks them on the disk.
_APPLYING_SECONDS = 0.2
_LONGEST_HOLD_SECONDS = 5
# Some servers list their apps only for a client that declares the extension.
_DEFAULTS = RELAYED_CAPABILITIES | apps.CAPABILITY


class LocalClient(Protocol):
    """The only client of this process."""

    async def roots(self) -> Json:
        """Ask it outside any call. Raises `RpcError` if it refuses or cannot be asked."""


class Features:
    """Belongs to one connection. `spec` has its variables expanded."""

    def __init__(self, spec: ServerSpec, local_client: LocalClient | None, *, is_shared: bool = True) -> None:
        self.names = set(_DEFAULTS if spec.client_features is None else spec.client_features)
        has_roots = "roots" in self.names
        self.fixed_roots = _as_roots(spec.roots) if has_roots and spec.roots and spec.host_access else None
        self._local_client = local_client if has_roots and not self.fixed_roots else None
        self._is_shared = is_shared
        self.owes_roots = False
        self._learned_roots: Json | None = None
        self.roots_updates = 0
        self._roots_applied = asyncio.Event()

    @property
    def follows_local_roots(self) -> bool:
        return self._local_client is not None

    def for_handshake(self) -> Json:
        declared = {name: modes for name, modes in _DEFAULTS.items() if name in self.names}
        return declared | {"roots": {"listChanged": True}} if self._local_client else declared

    async def own_answer(self, method: str, caller: Caller | None) -> Json | None:
        """The answer to a handshake-era server's question, or None if the question is for the caller."""
        if refusal := self._refusal_of(method):
            raise refusal
        if method != LIST_ROOTS:
            return None
        if self.fixed_roots:
            return self.fixed_roots
        if self._local_client:
            if caller and "roots" in caller.capabilities:
                return None
            try:
                return self._learned_roots or await self._local_client.roots()
            except RpcError:
                self.owes_roots = True
                raise
        if caller and self._is_shared:
            raise RpcError(
                METHOD_NOT_FOUND,
                "This server is shared, so it gets no client's roots. An admin can set its --root or --isolation key.",
            )
        return None

    def hold_calls_for(self, update: asyncio.Task[None]) -> None:
        """New calls wait until the server has had time to apply the roots that `update` sends or announces."""
        self.roots_updates += 1
        self._roots_applied.clear()
        update.add_done_callback(lambda _: update.get_loop().call_later(_APPLYING_SECONDS, self._roots_updated))

    async def roots_applied(self) -> None:
        if self.roots_updates:
            await is_set_within(self._roots_applied, _LONGEST_HOLD_SECONDS)

    async def learn_roots(self, caller: Caller | None) -> bool:
        """A stateless client can be asked only during a call, which comes after a server has asked at its start."""
        if not (self.owes_roots and caller and "roots" in caller.capabilities):
            return False
        with suppress(RpcError):
            self._learned_roots = await caller.ask(LIST_ROOTS, {})
        self.owes_roots = False
        return self._learned_roots is not None

    def forget_roots(self) -> None:
        self._learned_roots = None

    def with_own_answers(self, params: Json) -> Json:
        """A stateless request, with the fixed roots for each question that `without_own_questions` took out."""
        if not self.fixed_roots or not params.keys() & {"inputResponses", "requestState"}:
            return params
        params, answers = dict(params), as_object(params.get("inputResponses"))
        # A client may send answers that nobody asked it for.
        names = [name for name in answers if "roots" in as_object(answers.get(name))]
        if isinstance(state := params.get("requestState"), dict) and "rootsQuestions" in state:
            names += state["rootsQuestions"]
            del params["requestState"]
            if state["server"] is not None:
                params["requestState"] = state["server"]
        return params | {"inputResponses": answers | dict.fromkeys(names, self.fixed_roots)} if names else params

    def without_own_questions(self, result: Json) -> Json | None:
        """An `input_required` result without the questions that the fixed roots answer, or None if there are none."""
        questions = as_object(result.get("inputRequests"))
        methods = {name: str(as_object(questions.get(name)).get("method")) for name in questions}
        for method in methods.values():
            if refusal := self._refusal_of(method):
                raise UpstreamError(f"It asked for {method}. {refusal.message}")
        own = [name for name, method in methods.items() if method == LIST_ROOTS]
        if not (own and self.fixed_roots):
            return None
        return result | {
            "inputRequests": {name: question for name, question in questions.items() if name not in own},
            "requestState": {"rootsQuestions": own, "server": result.get("requestState")},
        }

    def _refusal_of(self, method: str) -> RpcError | None:
        if (name := CAPABILITY_OF.get(method)) and name not in self.names:
            return RpcError(METHOD_NOT_FOUND, f"This server's --client-features leave out {name}.")
        return None

    def _roots_updated(self) -> None:
        self.roots_updates -= 1
        if not self.roots_updates:
            self._roots_applied.set()


def _as_roots(folders: tuple[str, ...]) -> Json:
    paths = [Path(folder).absolute() for folder in folders]
    return {"roots": [{"uri": path.as_uri(), "name": path.name or str(path)} for path in paths]}

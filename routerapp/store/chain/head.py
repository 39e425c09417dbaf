"""Where the chain ends, and which rows it has yet to take. All of it is signed."""

import json
from dataclasses import asdict, dataclass, field

from django.db import connection

from routerapp.core.errors import ToolcribError
from tenants.models.chain import ChainHead, Seal
from tenants.signatures import Signer

NO_HASH = "0" * 64
# One statement, so that a seal which another process adds meanwhile is not taken for a forged one.
_READ = (
    f"SELECT state, signature, newest FROM (SELECT coalesce(max(id), 0) AS newest FROM {Seal._meta.db_table}) AS seals "
    f"LEFT JOIN {ChainHead._meta.db_table} ON id = 1"
)


class BrokenHeadError(ToolcribError):
    def __init__(self) -> None:
        super().__init__(
            "The head of the audit log's chain was changed or removed, or was signed with other keys, so nothing is "
            "being sealed. Put back the secret key or the encryption key. If both are lost, or neither was changed, "
            "`toolcrib rotate-secrets --discard-unreadable` resumes the chain."
        )


@dataclass
class Progress:
    """How far one log is sealed: up to the id `last`, except for those in `open` and `gaps`."""

    # Rows up to this id are older than the chain, and are taken without a stamp.
    earlier: int = 0
    # Rows up to this id may have been stamped with keys that are lost, and are taken likewise.
    inherited: int = 0
    last: int = 0
    # Rows that may still change.
    open: list[int] = field(default_factory=list)
    # Ids that a transaction may still commit: the first, the last, and when they were missed.
    gaps: list[list[int]] = field(default_factory=list)


@dataclass
class Head:
    calls: Progress
    changes: Progress
    began: float
    number: int = 0
    hash: str = NO_HASH
    # The last seal that retention removed.
    base_number: int = 0
    base_hash: str = NO_HASH
    # Retention may have deleted any call that began before this.
    expired_before: int = 0
    # The totals have every sealed call that began from this time on.
    counted_from: float = 0
    # When it last went on from a head that could not be trusted.
    resumed: float = 0
    # Makes each signature new.
    version: int = 0

    def __post_init__(self) -> None:
        self._stored = ""

    @classmethod
    def read(cls, lock: bool = False) -> "Head | None":
        """None before the first seal."""
        if lock:
            ChainHead.objects.select_for_update().filter(pk=1).first()
        with connection.cursor() as cursor:
            cursor.execute(_READ)
            state, signature, newest = cursor.fetchone()
        if state is None and not newest:
            return None
        if state is None or not Signer().has_signed(f"head {state}", signature):
            raise BrokenHeadError
        head = cls.parse(state)
        if newest > head.number:
            raise BrokenHeadError
        head._stored = signature
        return head

    @classmethod
    def parse(cls, text: str) -> "Head":
        state = json.loads(text)
        return cls(**state | {name: Progress(**state[name]) for name in ("calls", "changes")})

    def save(self) -> bool:
        """False if another process has saved one since this was read. Otherwise it is locked until the commit."""
        self.version += 1
        state = json.dumps(asdict(self))
        values = {"state": state, "signature": Signer().sign(f"head {state}")}
        if self._stored:
            is_saved = bool(ChainHead.objects.filter(pk=1, signature=self._stored).update(**values))
        else:
            is_saved = ChainHead.objects.get_or_create(pk=1, defaults=values)[1]
        self._stored = values["signature"]
        return is_saved

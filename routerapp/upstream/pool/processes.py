"""The bound on child processes."""

import asyncio
from typing import Protocol

from routerapp.upstream.errors import NoRoomError


class Occupant(Protocol):
    last_used: float

    @property
    def is_idle(self) -> bool: ...

    def disconnect(self) -> None: ...


class Seat:
    """Held from before a child starts until its tree has ended."""

    def __init__(self, seats: set["Seat"], occupant: Occupant) -> None:
        self._seats = seats
        self.occupant = occupant
        self.is_leaving = False
        self.is_claimed = False
        self.vacated = asyncio.Event()
        seats.add(self)

    def start_leaving(self) -> None:
        self.is_leaving = True

    def vacate(self) -> None:
        self._seats.discard(self)
        self.vacated.set()


class Seats:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._taken: set[Seat] = set()

    def __len__(self) -> int:
        return len(self._taken)

    async def take(self, occupant: Occupant) -> Seat:
        while len(self._taken) >= self._limit:
            seat = self._next_free()
            seat.is_claimed = True
            await seat.vacated.wait()
        return Seat(self._taken, occupant)

    def _next_free(self) -> Seat:
        unclaimed = [seat for seat in self._taken if not seat.is_claimed]
        if leaving := next((seat for seat in unclaimed if seat.is_leaving), None):
            return leaving
        if idle := [seat for seat in unclaimed if seat.occupant.is_idle]:
            seat = min(idle, key=lambda seat: seat.occupant.last_used)
            seat.occupant.disconnect()
            return seat
        raise NoRoomError(
            f"The gateway is at its limit of {self._limit} server processes (TOOLCRIB_MAX_CHILDREN), and all of them "
            "are busy. Try again shortly."
        )

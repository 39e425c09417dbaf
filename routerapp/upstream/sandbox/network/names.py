"""The sandbox's name server. It looks nothing up: each name gets a stand-in address, which tells the relay the name."""

from collections.abc import Callable
from ipaddress import IPv4Network

import dns.exception
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from routerapp.core.confinement.hosts import is_host_name

# No public service is here. A private range would not do, since many servers refuse to fetch from one.
_STAND_INS = IPv4Network("28.1.0.0/18")
_TTL_SECONDS = 60


class NameServer:
    def __init__(self, admits: Callable[[str], bool]) -> None:
        self._admits = admits
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def host_at(self, address: str) -> str:
        """The name that it stands in for, or else the address itself."""
        return self._names.get(address, address)

    def answer(self, packet: bytes) -> bytes | None:
        """None for what is not a query."""
        try:
            query = dns.message.from_wire(packet, question_only=True)
            response = dns.message.make_response(query, recursion_available=True)
            [question] = query.question
        except (dns.exception.DNSException, ValueError):
            return None
        name = question.name.to_text(omit_final_dot=True).lower()
        if not (is_host_name(name) and self._admits(name)):
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif question.rdtype == dns.rdatatype.A:
            response.answer.append(dns.rrset.from_text(question.name, _TTL_SECONDS, "IN", "A", self._address_of(name)))
        return response.to_wire()

    def _address_of(self, name: str) -> str:
        """When all are taken, the name that was asked for longest ago gives up its own."""
        if name in self._addresses:
            address = self._addresses.pop(name)
        elif len(self._addresses) < _STAND_INS.num_addresses:
            address = str(_STAND_INS[len(self._addresses)])
        else:
            address = self._addresses.pop(next(iter(self._addresses)))
        self._addresses[name], self._names[address] = address, name
        return address

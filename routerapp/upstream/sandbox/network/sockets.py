"""A program that enters a sandbox's network namespace, opens sockets there and hands them to the gateway.

The user who made a namespace has every capability in it, so this needs no root, and the sandbox is given none. It is a
process of its own because one with threads cannot enter. Each start waits for it, so it imports little.

Usage: sockets.py PID CHANNEL PORT...
"""

import _socket as socket  # the `socket` module takes longer to import than all the rest takes to run
import ctypes
import fcntl
import os
import struct
import sys
import time

_NS_GET_USERNS = 0xB701
_SIOCGIFFLAGS, _IFF_UP = 0x8913, 1
_LOOPBACK_INDEX = 1
_RTM_NEWADDR, _IFA_LOCAL = 20, 2
_RTM_NEWROUTE, _RTA_OIF = 24, 4
_RT_TABLE_LOCAL, _RTPROT_BOOT, _RT_SCOPE_HOST, _RTN_LOCAL = 255, 3, 254, 2
_NLM_CREATE_AND_ACK = 0x405
_SO_ATTACH_FILTER = 26
_OWN_ADDRESS = "192.0.2.1"
# A packet filter for the kernel's answer to a connection to a closed port: RST and ACK, with sequence number 0.
_CLOSED_PORT_FILTER = (
    (0x30, 0, 0, 33),  # load TCP's flags
    (0x15, 0, 3, 0x14),  # drop unless they are RST and ACK
    (0x20, 0, 0, 24),  # load the sequence number
    (0x15, 0, 1, 0),  # drop unless it is 0
    (0x06, 0, 0, 40),  # keep the headers
    (0x06, 0, 0, 0),  # drop
)


def _enter(pid: int) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    libc = ctypes.CDLL(None, use_errno=True)
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
        if libc.setns(namespace, 0):
            raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")


def _wait_for_loopback(pid: int) -> None:
    """bubblewrap brings it up, and fails if another has."""
    probe, request = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), struct.pack("40s", b"lo")
    while not struct.unpack_from("16xH", fcntl.ioctl(probe.fileno(), _SIOCGIFFLAGS, request))[0] & _IFF_UP:
        os.kill(pid, 0)
        time.sleep(0.001)


def _configure(kind: int, body: bytes) -> None:
    netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    netlink.send(struct.pack("IHHII", 16 + len(body), kind, _NLM_CREATE_AND_ACK, 1, 0) + body)
    if error := -struct.unpack_from("16xi", netlink.recv(1024))[0]:
        raise OSError(error, f"netlink: {os.strerror(error)}")


def _add_own_address() -> None:
    """`ip address add ADDRESS dev lo`. A resolver gives no IPv4 addresses to a host that has only 127.0.0.1."""
    address = struct.pack("BBBBI", socket.AF_INET, 32, 0, 0, _LOOPBACK_INDEX)
    _configure(_RTM_NEWADDR, address + struct.pack("HH", 8, _IFA_LOCAL) + socket.inet_aton(_OWN_ADDRESS))


def _make_every_address_local(family: int) -> None:
    """`ip route add local default dev lo`. A listener then gets the connections to every address."""
    route = struct.pack("8BI", family, 0, 0, 0, _RT_TABLE_LOCAL, _RTPROT_BOOT, _RT_SCOPE_HOST, _RTN_LOCAL, 0)
    _configure(_RTM_NEWROUTE, route + struct.pack("HHI", 8, _RTA_OIF, _LOOPBACK_INDEX))


def _name_server() -> socket.socket:
    server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 53))
    return server


def _closed_port_watcher() -> socket.socket:
    watcher = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _CLOSED_PORT_FILTER))
    described = struct.pack("HP", len(_CLOSED_PORT_FILTER), ctypes.addressof(program))
    watcher.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, described)
    return watcher


def _listener(family: int, port: int) -> socket.socket:
    listener = socket.socket(family, socket.SOCK_STREAM)
    listener.bind(("", port))  # one for IPv6 takes IPv4 as well
    listener.listen()
    return listener


def main() -> None:
    pid, channel, *ports = map(int, sys.argv[1:])
    _enter(pid)
    _wait_for_loopback(pid)
    _add_own_address()
    _make_every_address_local(socket.AF_INET)
    try:
        _make_every_address_local(family := socket.AF_INET6)
    except OSError:  # this kernel has no IPv6
        family = socket.AF_INET
    opened = [_name_server(), _closed_port_watcher(), *(_listener(family, port) for port in ports)]
    descriptors = struct.pack(f"{len(opened)}i", *(each.fileno() for each in opened))
    socket.socket(fileno=channel).sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])


if __name__ == "__main__":
    main()

import socket
import subprocess
from ipaddress import ip_network

import pytest

from tests.servers.launch import http_server


@pytest.fixture(scope="session")
def upstream():
    with http_server() as server:
        yield server


@pytest.fixture
def world(db, settings, prebuilt_world):
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1"),)
    return prebuilt_world.insert()


@pytest.fixture
def sealed(world, upstream, monkeypatch):
    """Whatever a request says, this process starts no command and reaches only `upstream`. A try fails the test."""
    own, tries = ("127.0.0.1", upstream.port), []
    connect, resolve = socket.socket.connect, socket.getaddrinfo

    def refuse(*target, **_):
        tries.append(target)
        raise PermissionError("This test may not do that.")

    def connect_to_own(sock, address):
        return connect(sock, address) if address == own else refuse(address)

    def resolve_own(host, port, *more, **options):
        return resolve(host, port, *more, **options) if (host, port) == own else refuse(host, port)

    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "connect", connect_to_own)
        patch.setattr(socket, "getaddrinfo", resolve_own)
        patch.setattr(subprocess.Popen, "_execute_child", refuse)
        yield world
    assert tries == []

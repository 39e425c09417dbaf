import os

import pytest

from routerapp.control.servers.named_paths import expanded, paths_in
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.secret_files import text_of
from routerapp.upstream.spec import Host, Owner, ServerSpec
from routerapp.upstream.variables import Expansion, escape, expand, files_read_by
from tests.servers.launch import http_server
from tests.upstream.rig import until


def server(**settings):
    return ServerSpec(1, "acme", "sample", "1", "stdio", **{"host_access": True, **settings})


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "token").write_text("swordfish\n")
    return tmp_path / "token"


@pytest.mark.parametrize("saved", [b"a\n${HOME}", b"a\n${HOME}\n", b"\xef\xbb\xbfa\r\n${HOME}\r\n"])
def test_a_file_gives_its_text_however_it_was_saved(secret, saved):
    secret.write_bytes(saved)
    reference = f"${{file:{secret}}}"

    spec = expand(server(args=(f"<{reference}>", escape(reference))), Host())

    assert spec.args == ("<a\n${HOME}>", reference)


def test_nothing_that_a_tenant_or_a_person_writes_reads_a_file(secret):
    reference = f"${{file:{secret}}}"
    written = [
        server(host_access=False, headers={"A": reference}),
        server(headers={"A": "${input:X}"}, inputs={"X": reference}),
        server(headers={"A": "${file:${input:X}}"}, inputs={"X": str(secret)}),
        server(headers={"A": "${personal:X}"}, owner=Owner(1, "", {"X": reference})),
    ]

    for spec in written:
        assert expand(spec, Host()).headers == {"A": reference}
        assert files_read_by(spec, Host()) == {}


def test_what_cannot_be_read_is_named_with_the_reason(tmp_path, secret):
    (home := tmp_path / "home").mkdir()
    (home / "secret.key").write_text("ours")
    (tmp_path / "link").symlink_to(home / "secret.key")
    (tmp_path / "long").write_bytes(b"x" * 65537)
    (tmp_path / "wide").write_text("swordfish", encoding="utf-16-le")
    os.mkfifo(tmp_path / "pipe")
    reasons = {
        "token": "not absolute",
        tmp_path / "missing": "No such file",
        tmp_path / "long": "longer than 64 KiB",
        tmp_path / "wide": "not UTF-8",
        tmp_path / "pipe": "not a regular file",
        tmp_path / "link": "its own data",
        secret: "its own data",
        f"{secret}-wal": "its own data",
        "/proc/self/no-such-file": "its own data",
    }

    for path, reason in reasons.items():
        with pytest.raises(UpstreamError, match=f"Cannot read {path}: .*{reason}"):
            expand(server(url=f"${{file:{path}}}"), Host(home=home, private_paths=(secret,)))


def test_a_sandboxed_server_cannot_choose_the_file_with_a_link(tmp_path, secret):
    (data := tmp_path / "data").mkdir()
    (data / "token").symlink_to(secret)
    confined = {"sandbox": True, "write_paths": (str(data),)}

    with pytest.raises(UpstreamError, match="the server may write there"):
        expand(server(url=f"${{file:{data}/token}}", **confined), Host())
    assert expand(server(url=f"${{file:{secret}}}", **confined), Host()).url == "swordfish"


def test_its_text_is_a_credential_under_any_name(secret):
    expansion = Expansion(server(env={"MOTTO": f"say ${{file:{secret}}}"}), Host())

    assert expansion.known_secrets(expansion.expanded()).redact("a swordfish") == "a [redacted secret]"


def test_a_sandbox_is_given_neither_the_file_nor_a_path_in_it(secret):
    argument = f"--token=${{file:{secret}}}"

    assert list(paths_in(argument, is_script=False)) == [argument, "--token"]
    assert expanded(argument) == argument


@pytest.mark.anyio
async def test_a_changed_file_reaches_the_next_call_and_the_same_text_restarts_nothing(rig, secret):
    spec = rig.server(env={"MOTTO": f"${{file:{secret}}}"})
    first = await rig.text(spec, "pid")
    secret.write_text("swordfish\n")
    assert await rig.text(spec, "pid") == first

    secret.unlink()
    for _ in range(2):
        with pytest.raises(UpstreamError, match="No such file"):
            await rig.text(spec, "pid")
    secret.write_text("marlin-2")

    assert await rig.text(spec, "echo", text="swordfish marlin-2") == "swordfish [redacted secret]"


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf \r\n"])
def test_an_empty_file_is_no_secret(content):
    with pytest.raises(UpstreamError, match="Cannot read /run/token: it is empty"):
        text_of("/run/token", content)


@pytest.mark.anyio
async def test_a_server_that_refuses_the_replaced_secret_is_not_reported_down(rig, secret):
    headers = {"Authorization": f"Bearer ${{file:{secret}}}"}
    spec = rig.server("json-stateless", "--token", "swordfish", headers=headers)
    await rig.text(spec, "pid")
    secret.write_text("marlin-2")
    rig.servers[spec.id].stop()

    with http_server("--era", "stateless", "--token", "marlin-2", "--port", rig.servers[spec.id].port):
        rig.pool._check_servers()
        await until(lambda: not rig.pool.open_connections)
        assert await rig.text(spec, "echo", text="hi") == "hi"
        assert rig.failures == []

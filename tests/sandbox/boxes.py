"""Sandboxed shells behind a pool."""

from dataclasses import replace

import psutil

from routerapp.upstream.pool.pool import Pool
from routerapp.upstream.spec import AccountSpec, Host, ServerSpec
from tests.harness.processes import ask_each
from tests.sandbox.shell import SHELL_COMMAND, SHELL_SERVER
from tests.servers.launch import text_of
from tests.upstream.rig import Rig


class Boxes:
    """The gateway's home is deep in `folder`, and is reached by a link."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "srv/state/home"
        self.home.mkdir(parents=True)
        (self.home / "encryption.keys").write_text("the-key")
        self.key_file = folder / "srv/key-file"
        self.key_file.write_text("the-key")
        (folder / "link").symlink_to("srv/state")
        self.host = Host(home=folder / "link/home", private_paths=(self.key_file,))
        self.pool = Pool(self.host, Rig(folder))
        self._count = 0
        self._earlier_children = set(psutil.Process().children())

    def configure(self, **settings):
        """Before the first call."""
        self.host = replace(self.host, **settings)
        self.pool = Pool(self.host, Rig(self.folder))

    def server(self, *words, read=(), write=(), **settings):
        self._count += 1
        command, *args = map(str, words or SHELL_COMMAND)
        paths = {"read_paths": (SHELL_SERVER, *map(str, read)), "write_paths": tuple(map(str, write))}
        spec = ServerSpec(self._count, "acme", "shell", "1", "stdio", command, tuple(args), host_access=True, **paths)
        return replace(spec, sandbox=True, homes=self.home / f"sandboxes/{self._count}", **settings)

    async def run(self, spec, line, principal_id=""):
        params = {"name": "run", "arguments": {"line": line}}
        return text_of(await self.pool.request(AccountSpec(spec, principal_id), "tools/call", params, None))

    def processes(self):
        """The pool's. Gateways that other tests share descend from this process too."""
        children = set(psutil.Process().children()) - self._earlier_children
        families = ask_each(children, lambda child: [child, *child.children(recursive=True)])
        return [process for family in families.values() for process in family]


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path

"""The command line that starts a server in bubblewrap, and what to tell an operator when it cannot."""

import errno
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from routerapp.core.personal import home_name
from routerapp.upstream.errors import SandboxError
from routerapp.upstream.sandbox.mounts import HOME, Mounts
from routerapp.upstream.sandbox.programs import Program
from routerapp.upstream.spec import Host, ServerSpec

CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

# Not --die-with-parent, which kills when the starting thread ends and leaves no time to exit. Not --new-session:
# `Child` starts one, and ends the sandbox by its process group. When its first process dies, so do all the others.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL")
_LOCALE = ("TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE")
_USUAL_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_FORBIDDEN = re.compile(r"namespace|[ug]id map|RTM_NEW|mount proc|make / slave|pivot_root|mount tmpfs")
_APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_CHECK_SECONDS = 10


class Sandbox:
    """Of one account at one server, whose spec is expanded."""

    def __init__(self, spec: ServerSpec, host: Host, holder: str) -> None:
        self._spec = spec
        self._host = host
        self._home_name = home_name(holder, spec.owner.account_id if spec.owner else None)

    @contextmanager
    def command(self, command: str, cwd: str) -> Iterator[tuple[list[str], int]]:
        """The words to run, with no environment, and a descriptor that they must inherit.

        The options go by that descriptor. So no variable shows in the process list, or acts on bubblewrap itself.
        """
        bubblewrap = _bubblewrap()
        search_path = self._spec.env.get("PATH", os.environ.get("PATH", os.defpath))
        executable = _find(command, cwd, search_path)
        options = self._options(executable, cwd, search_path)
        if any("\0" in word for word in options):  # it would start another option
            raise ValueError("embedded null byte")
        # In memory, since variables hold secrets. Python from conda has no `memfd_create`.
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            file.writelines(os.fsencode(word) + b"\0" for word in options)
            file.seek(0)
            yield [bubblewrap, "--args", str(file.fileno()), "--", str(executable), *self._spec.args], file.fileno()

    def _options(self, executable: Path, cwd: str, search_path: str) -> list[str]:
        spec, mounts, program = self._spec, Mounts(self._host), Program(executable, search_path)
        for path in spec.read_paths:
            mounts.give(path, writable=False)
        for path in spec.write_paths:
            mounts.give(path, writable=True)
        certificates = {name: os.environ[name] for name in CERTIFICATES if os.environ.get(name)}
        mounts.show(Path(path) for paths in certificates.values() for path in paths.split(os.pathsep) if path)
        mounts.show(program.files)
        if not mounts.shows(executable):
            raise SandboxError(f"{executable} is in the gateway's home, which no sandbox shows. Install it elsewhere.")
        if cwd and not mounts.shows(Path(cwd)):
            raise SandboxError(
                f"The working folder {cwd!r} is not in the sandbox. Add it to the paths to read or write."
            )
        own = [str(folder) for folder in program.folders if str(folder) not in _USUAL_PATH]
        shown = [folder for folder in search_path.split(os.pathsep) if folder[:1] == "/" and mounts.shows(Path(folder))]
        environment = {
            **{name: os.environ[name] for name in _LOCALE if name in os.environ},
            **certificates,
            "PATH": os.pathsep.join(dict.fromkeys([*own, *shown, *_USUAL_PATH])),
            "HOME": str(HOME),
            **spec.env,
        }
        return [
            *_ISOLATION,
            *(["--share-net"] if spec.network else []),
            *mounts.options(self._home()),
            *("--chdir", os.path.realpath(cwd) if cwd else str(HOME)),
            *_setting(environment),
        ]

    def _home(self) -> Path:
        if self._spec.homes is None:
            raise SandboxError("A sandboxed server must be saved before it can start.")
        home = self._spec.homes / self._home_name
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SandboxError(f"The sandbox's home cannot be made: {error}.") from None
        return home


def check_bubblewrap() -> None:
    """Raises `SandboxError` if this host cannot start a sandbox."""
    trial = [_bubblewrap(), *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    try:
        done = subprocess.run(trial, capture_output=True, text=True, timeout=_CHECK_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SandboxError(f"bubblewrap does not run: {error}") from None
    if done.returncode:
        raise SandboxError(explain_failure(done.stderr) or f"bubblewrap exited with status {done.returncode}.")


def explain_failure(stderr: str) -> str | None:
    """None if it was the server that failed, and not bubblewrap."""
    if not stderr.startswith("bwrap: "):
        return None
    said = stderr.splitlines()[0].removeprefix("bwrap: ").rstrip(".")[:300]
    if said.startswith("execvp"):
        return f"The command cannot run in its sandbox ({said}). Add its interpreter's folder to the paths to read."
    if not _FORBIDDEN.search(said):
        return f"The sandbox could not be set up: {said}."
    if _APPARMOR_RULE.exists() and _APPARMOR_RULE.read_text().strip() == "1":
        on_host = "AppArmor restricts user namespaces here, as Ubuntu does: give bwrap a profile with `userns,`."
    else:
        on_host = "Allow user namespaces (sysctl user.max_user_namespaces; on Ubuntu, an AppArmor profile for bwrap)."
    return (
        f"This host forbids the sandbox ({said}). {on_host} A container needs the security options "
        "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined. See docs/guides/sandbox.md."
    )


def _bubblewrap() -> str:
    if sys.platform != "linux":
        raise SandboxError(
            "The sandbox needs Linux. On macOS, run the gateway in a Linux container or virtual machine, "
            "or have an operator turn this server's sandbox off."
        )
    if found := shutil.which("bwrap"):
        return found
    raise SandboxError(
        "The sandbox needs bubblewrap, and bwrap is not on the gateway's PATH. "
        "Install it with `apt install bubblewrap` or `dnf install bubblewrap`."
    )


def _find(command: str, cwd: str, search_path: str) -> Path:
    """Fails as `Popen` would."""
    wanted = str(Path(cwd, command).absolute()) if "/" in command else command
    found = shutil.which(wanted, path=search_path)
    if not found or (cwd and not Path(cwd).is_dir()):
        number = errno.EACCES if "/" in command and Path(wanted).exists() else errno.ENOENT
        raise OSError(number, os.strerror(number))
    return Path(found).absolute()


def _setting(environment: Mapping[str, str]) -> list[str]:
    return [word for name, value in environment.items() for word in ("--setenv", name, value)]

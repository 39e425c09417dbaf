"""The command line that starts a server in bubblewrap, and what to tell an operator when it cannot."""

import errno
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from routerapp.core.confinement.hosts import PUBLIC_WEB, Destination
from routerapp.core.personal import home_name
from routerapp.upstream.errors import SandboxError
from routerapp.upstream.sandbox.etc import HOSTNAME, own_files, user_id
from routerapp.upstream.sandbox.mounts import HOME, Mounts
from routerapp.upstream.sandbox.programs import Program
from routerapp.upstream.sandbox.registries import registry_hosts, registry_variables
from routerapp.upstream.sandbox.shims import behind_shim
from routerapp.upstream.spec import Host, ServerSpec

CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

# Not --die-with-parent, which kills when the starting thread ends and leaves no time to exit. Not --new-session:
# `Child` starts one, and ends the sandbox by its process group. When its first process dies, so do all the others.
_ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL")
_LOCALE = ("TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE")
_USUAL_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_FORBIDDEN = re.compile(r"namespace|[ug]id map|RTM_NEW|mount proc|make / slave|pivot_root|mount tmpfs")
_APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_CHECK_SECONDS = 10


@dataclass(frozen=True)
class Plan:
    """Bytes among the `options` are a file's content, which bubblewrap takes from a descriptor."""

    bubblewrap: str
    options: list[str | bytes]
    command: list[str]
    home: Path
    mounts: Mounts
    # What the server may reach. None gives it the host's network.
    rules: list[Destination] | None


class Sandbox:
    """Of one account at one server, whose spec is expanded."""

    def __init__(self, spec: ServerSpec, host: Host, principal_id: str) -> None:
        self.spec = spec
        self.host = host
        self._command_line = " ".join((spec.command, *spec.args))
        self._person_name = home_name(principal_id)
        self._home_name = home_name(principal_id, spec.owner.account_id if spec.owner else None)

    def plan(self) -> Plan:
        """Raises `SandboxError`, or what `Popen` would."""
        spec, bubblewrap, mounts = self.spec, _bubblewrap(), self._given_mounts()
        cwd = os.path.expanduser(spec.cwd)  # noqa: PTH111 - pathlib's raises for an unknown user
        search_path = spec.env.get("PATH", os.environ.get("PATH", os.defpath))
        found = _find(os.path.expanduser(spec.command), cwd, search_path)  # noqa: PTH111
        program = Program(found, search_path, lambda shim: behind_shim(shim, cwd, mounts.is_writable))
        mounts.show(program.files)
        if not mounts.shows(program.executable):
            raise SandboxError(f"{found} is in the gateway's home, which no sandbox shows. Install it elsewhere.")
        if cwd and not (mounts.shows(Path(cwd)) or mounts.leads_on(Path(cwd))):
            raise SandboxError(
                f"The working folder {cwd!r} is not in the sandbox. Add it to the paths to read or write."
            )
        registries = self._registries(program, mounts)
        rules, home = self._rules(registries), self._home()
        environment = self._environment(registries, _search_path_inside(search_path, program, mounts))
        options = [
            *_ISOLATION,
            *("--uid", str(user_id())),
            *(["--share-net"] if rules is None else ["--hostname", HOSTNAME]),
            *mounts.options(home, own_files(host_network=rules is None)),
            *("--chdir", os.path.realpath(cwd) if cwd else str(HOME)),
            *(word for name, value in environment.items() for word in ("--setenv", name, value)),
        ]
        if any("\0" in word for word in options if isinstance(word, str)):  # it would start another option
            raise ValueError("embedded null byte")
        return Plan(bubblewrap, options, [str(program.executable), *spec.args], home, mounts, rules)

    def _given_mounts(self) -> Mounts:
        mounts = Mounts(self.host)
        for path in self.spec.read_paths:
            mounts.give(path, writable=False)
        for path in self.spec.write_paths:
            mounts.give(path, writable=True)
        tenants_own = Path(f"tenant-{self.spec.tenant_id}")
        if self.spec.tenant_folder:
            mounts.give_part(self.spec.tenant_folder, tenants_own, self.spec.args)
        if self.spec.person_folder:
            mounts.give_part(self.spec.person_folder, Path(f"{tenants_own}-{self._person_name}"), self.spec.args)
        mounts.show(Path(path) for name in CERTIFICATES for path in os.environ.get(name, "").split(os.pathsep) if path)
        return mounts

    def _registries(self, program: Program, mounts: Mounts) -> dict[str, str]:
        """npm is asked outside the sandbox, so it is not looked for where the server can write."""
        folders = [*map(Path, os.get_exec_path()), *program.folders]
        trusted = [str(each) for each in folders if each.is_absolute() and not mounts.is_writable(each.resolve())]
        return registry_variables(self._command_line, os.pathsep.join(trusted))

    def _rules(self, registries: Mapping[str, str]) -> list[Destination] | None:
        spec = self.spec
        if not spec.network:
            return []
        if spec.host_network and not spec.allow_hosts:
            return None
        return [
            *map(Destination.parse, spec.allow_hosts or PUBLIC_WEB),
            *registry_hosts(self._command_line, registries),
        ]

    def _environment(self, registries: Mapping[str, str], search_path: str) -> dict[str, str]:
        own = {name.lower() for name in self.spec.env}  # npm ignores case
        return {
            **{name: os.environ[name] for name in (*_LOCALE, *CERTIFICATES) if os.environ.get(name)},
            **{name: urls for name, urls in registries.items() if name.lower() not in own},
            "PATH": search_path,
            "HOME": str(HOME),
            **self.spec.env,
        }

    def _home(self) -> Path:
        if self.spec.homes is None:
            raise SandboxError("A sandboxed server must be saved before it can start.")
        home = self.spec.homes / self._home_name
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


def _search_path_inside(search_path: str, program: Program, mounts: Mounts) -> str:
    own = [str(folder) for folder in program.folders if str(folder) not in _USUAL_PATH]
    shown = [folder for folder in search_path.split(os.pathsep) if folder[:1] == "/" and mounts.shows(Path(folder))]
    return os.pathsep.join(dict.fromkeys([*own, *shown, *_USUAL_PATH]))

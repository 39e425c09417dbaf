"""The files that a sandbox shows, as bubblewrap's options.

Everything is mounted at its real path, and the links that lead there are made again. A file therefore has one place in
the sandbox, and covering that place hides it by every name.
"""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from routerapp.upstream.errors import SandboxError
from routerapp.upstream.spec import Host

HOME = Path("/server-home")

_ROOT = Path("/")
_PROGRAMS = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "nix/store")
# Named one by one, because a gateway that runs as root can read every secret in /etc.
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "fonts", "java*", "python3*", "mime.types"),
    *("passwd", "group", "localtime", "timezone", "os-release", "debian_version", "chromium.d"),
    *("resolv.conf", "hosts", "host.conf", "nsswitch.conf", "gai.conf", "services", "protocols"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
)
# Hidden even from a server that is given /etc.
_ETC_SECRETS = ("shadow", "shadow-", "gshadow", "gshadow-", "ssh", "ssl/private", "pki/tls/private", "letsencrypt")
_NEVER_GIVEN = (Path("/proc"), Path("/dev"), HOME)
# /run has the sockets of the database and of Docker, which a read-only mount would leave open.
_NOT_PART_OF_ROOT = {*_PROGRAMS, "etc", "run", "sys", "tmp", *(path.name for path in _NEVER_GIVEN)}
_MOST_LINKS = 40


@dataclass(frozen=True)
class Route:
    """Where a path really is, and each link on the way with its text."""

    real: Path
    links: dict[Path, str]


def route_to(path: Path) -> Route:
    """Raises `OSError` if nothing is there."""
    path.stat()
    real, links, left, followed = _ROOT, {}, list(_one_root(str(path)).parts), 0
    while left:
        step = Path(os.path.normpath(real / left.pop(0)))
        if not step.is_symlink():
            real = step
        elif (followed := followed + 1) > _MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        else:
            links[step] = str(step.readlink())
            left = [*_one_root(links[step]).parts, *left]
    return Route(real, links)


def route_to_given(text: str, host: Host) -> Route:
    """Raises `SandboxError` for a path that a server cannot be given."""
    if not text.startswith("/"):
        raise SandboxError(f"The sandbox's path {text!r} is not absolute.")
    try:
        route = route_to(Path(text))
    except (OSError, ValueError) as error:
        raise SandboxError(
            f"The sandbox's path {text!r} cannot be used: {getattr(error, 'strerror', error)}."
        ) from None
    if _is_under(route.real, _NEVER_GIVEN):
        raise SandboxError(f"The path {text!r} cannot be given: a sandbox has its own /{route.real.parts[1]}.")
    if _is_under(route.real, _real([host.home])) or route.real in _real(host.private_paths) - {_ROOT}:
        raise SandboxError(f"The path {text!r} cannot be given: the gateway keeps its own data there.")
    return route


class Mounts:
    """Starts with the system's programs and settings."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._homes = _real([host.home])
        self._writable: dict[Path, bool] = {}
        self._links: dict[Path, str] = {}
        self._given_links: list[Path] = []
        # For a folder of which only a part is shown, that part.
        self._parts: dict[Path, Path] = {}
        self.show(_ROOT / name for name in _PROGRAMS)
        self.show(path for name in _ETC for path in (Path("/etc").glob(name) if "*" in name else [Path("/etc", name)]))

    def show(self, paths: Iterable[Path]) -> None:
        """Read-only, unless a given path says otherwise. What is missing or in the gateway's home is left out."""
        for route in _routes(paths):
            if not _is_under(route.real, [*self._homes, *_NEVER_GIVEN]):
                self._links |= route.links
                if not _is_under(route.real, self._writable):
                    self._writable[route.real] = False

    def give(self, text: str, *, writable: bool) -> None:
        given = route_to_given(text, self._host)
        self._given_links += given.links
        self._links |= given.links
        if given.real != _ROOT:
            self._writable[given.real] = writable
            return
        for path in _ROOT.iterdir():
            if path.is_symlink():
                self._links[path] = str(path.readlink())
            elif path.name not in _NOT_PART_OF_ROOT and path not in self._homes:
                self._writable[path] = writable

    def give_part(self, text: str, name: Path, arguments: Iterable[str]) -> None:
        """Shows the folder's subfolder `name` in its place, so that no path leads to the subfolders beside it.

        A folder directly in it that an argument names is made, since servers refuse one that is missing.
        """
        self.give(text, writable=True)
        folder = route_to_given(text, self._host).real
        part = self._parts[folder] = folder / name
        if part.is_symlink():
            raise SandboxError(f"{part} is a link, so it may not be this server's own.")
        named = (Path(argument.rpartition("=")[2]) for argument in arguments)
        try:
            part.mkdir(mode=0o700, exist_ok=True)
            for path in named:
                if path.parent == Path(text) and not path.suffix and not os.path.lexists(part / path.name):
                    (part / path.name).mkdir(exist_ok=True)
        except (OSError, ValueError) as error:
            raise SandboxError(f"The server's own folder cannot be made: {error}.") from None

    def shows(self, path: Path) -> bool:
        return any(
            _is_under(route.real, self._writable) and not _is_under(route.real, self._homes)
            for route in _routes([path])
        )

    def leads_on(self, folder: Path) -> bool:
        """Whether something in it is shown. The sandbox then has the folder, with nothing else in it."""
        real = _real([folder])
        return any(_is_under(path, real) for path in (*self._writable, *self._links))

    def is_writable(self, path: Path) -> bool:
        mount = self._mount_of(path)
        return mount is not None and self._writable[mount]

    def options(self, home: Path, own_files: Mapping[Path, str]) -> list[str | bytes]:
        """`own_files` take the place of the host's. Each one's content is among the options, as bytes."""
        mounts: dict[Path, list[str | bytes]] = {
            path: ["--bind" if writable else "--ro-bind", str(self._parts.get(path, path)), str(path)]
            for path, writable in self._writable.items()
        }
        for path, text in own_files.items():
            place = path.resolve() if path.exists() else path
            mounts[place] = ["--ro-bind-data", text.encode(), str(place)]
        private = [*filter(None, [self._host.home]), *self._host.private_paths]
        routes = list(_routes([*private, *(Path("/etc", name) for name in _ETC_SECRETS)]))
        links = [*self._given_links, *(link for route in routes for link in route.links)]
        if changeable := next(filter(self.is_writable, links), None):
            raise SandboxError(
                f"The server could point the link {changeable} elsewhere, and so change what its sandbox shows. "
                "Use the link's target in its place, or narrow the paths that the server may write."
            )
        covered: list[Path] = []
        for path in sorted({route.real for route in routes}):
            if (shown_by := self._mount_of(path)) and not any(_is_under(path, [c]) and c >= shown_by for c in covered):
                # A mount point cannot be renamed. Otherwise the server could move the folder from under its next cover.
                for parent in filter(self.is_writable, path.parents):
                    mounts.setdefault(parent, ["--bind", str(parent), str(parent)])
                mounts[path] = ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
                covered.append(path)
        # The server could put a link where the mount point is to be made.
        for path in (path for path in mounts if _is_under(path.parent, self._parts)):
            raise SandboxError(f"{path} cannot be in the sandbox, since it lies in a tenant's or a person's folder.")
        for link, text in self._links.items():
            if not self._mount_of(link):
                mounts[link] = ["--symlink", text, str(link)]
        own = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", str(home), str(HOME)]
        # A folder sorts before what is in it.
        ordered = [word for path in sorted(mounts) for word in mounts[path]]
        read_only = (*filter(Path.is_dir, covered), _ROOT)
        sealed = [word for path in read_only for word in ("--remount-ro", str(path))]
        return [*own, *_sealed_kernel_settings(), *ordered, *sealed]

    def _mount_of(self, path: Path) -> Path | None:
        return next((each for each in (path, *path.parents) if each in self._writable), None)


def _sealed_kernel_settings() -> Iterator[str]:
    """A gateway that runs as root owns these, and could set the host's kernel through them with no capability.

    The processes' own folders stay writable, since a browser needs that to make its own sandbox.
    """
    for entry in os.scandir("/proc"):
        if not (entry.name.isdigit() or entry.is_symlink()) and (entry.is_dir() or entry.stat().st_mode & 0o222):
            yield from ("--ro-bind", entry.path, entry.path)


def _one_root(text: str) -> Path:
    """pathlib keeps a leading //, and would then take //a and /a for different places."""
    return Path("/" + text.lstrip("/") if text.startswith("/") else text)


def _routes(paths: Iterable[Path]) -> Iterator[Route]:
    for path in paths:
        try:
            yield route_to(path.absolute())
        except OSError:
            continue


def _real(paths: Iterable[Path | None]) -> set[Path]:
    return {route.real for route in _routes(filter(None, paths))}


def _is_under(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)

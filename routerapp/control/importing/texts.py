"""The places in a server's settings where a reference or a secret may stand."""

from collections.abc import Callable

from routerapp.catalog.wire import Json

Place = tuple[str] | tuple[str, str] | tuple[str, int]

_SINGLE = (
    *("command", "cwd", "url", "client_key"),
    *("client_id", "client_secret", "scope", "token_url", "issuer", "redirect_uri"),
)


def map_texts(settings: Json, change: Callable[[Place, str], str]) -> Json:
    changed = {name: change((name,), settings[name]) for name in _SINGLE if name in settings}
    maps = {
        name: {key: change((name, key), text) for key, text in settings[name].items()}
        for name in ("env", "headers")
        if name in settings
    }
    lists = {
        name: [change((name, number), text) for number, text in enumerate(settings[name])]
        for name in ("args", "roots")
        if name in settings
    }
    return settings | changed | maps | lists


def texts_of(settings: Json) -> dict[Place, str]:
    found: dict[Place, str] = {}
    map_texts(settings, found.setdefault)
    return found


def label(place: Place) -> str:
    return ".".join(map(str, place))

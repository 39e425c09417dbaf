import os

from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import re_path

os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
django_application = get_asgi_application()

from routerapp.control.access.recheck import start_rechecks  # noqa: E402  (its models need Django to be set up)
from routerapp.endpoint.app import no_oauth, resource_metadata, with_mcp_endpoint  # noqa: E402
from routerapp.endpoint.body_limit import BodyLimit  # noqa: E402
from routerapp.endpoint.cors import allowing_origins  # noqa: E402
from routerapp.endpoint.lifespan import lifespan  # noqa: E402
from routerapp.endpoint.probes import healthz, metrics, readyz  # noqa: E402
from routerapp.endpoint.sub_path import under_path  # noqa: E402

_METADATA = r"^\.well-known/oauth-protected-resource/t/(?P<tenant>[^/]+)/mcp(?P<slash>/?)\Z"

routes = [
    re_path(_METADATA, allowing_origins(resource_metadata)),  # type: ignore[arg-type]
    re_path(r"^\.well-known/oauth-authorization-server\Z", BodyLimit(django_application)),  # type: ignore[arg-type]
    # Where a client that got a 401 looks for OAuth metadata, and the endpoints that it guesses on finding none.
    re_path(r"^(t/[^/]+/(key/)?mcp/)?\.well-known/(oauth-|openid-configuration)", no_oauth),  # type: ignore[arg-type]
    re_path(r"^(register|authorize|token)/?\Z", no_oauth),  # type: ignore[arg-type]
    re_path(r"^healthz/?\Z", healthz),  # type: ignore[arg-type]
    re_path(r"^readyz/?\Z", readyz),  # type: ignore[arg-type]
    re_path(r"^metrics/?\Z", metrics),  # type: ignore[arg-type]
    re_path(r"", BodyLimit(django_application)),  # type: ignore[arg-type]
]
if settings.FORCE_SCRIPT_NAME:
    routes.insert(0, re_path(r"^\.well-known/openid-configuration\Z", BodyLimit(django_application)))  # type: ignore[arg-type]
router = ProtocolTypeRouter({"http": URLRouter(routes), "lifespan": lifespan})
application = under_path(settings.FORCE_SCRIPT_NAME or "", with_mcp_endpoint(router))

if settings.TOOLCRIB_OIDC_ISSUER:
    start_rechecks()

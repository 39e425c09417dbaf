"""Django settings. What an operator may set is read at the top, and listed in docs/settings.md."""

import shlex
from datetime import timedelta
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from config import environment as parse
from config.environment import Environment

django_stubs_ext.monkeypatch()

env = Environment()

TOOLCRIB_HOME = env.home
TOOLCRIB_PUBLIC_URL = env.get("TOOLCRIB_PUBLIC_URL", parse.public_url, env.listen_url())
TOOLCRIB_REDIS_URL = env.get("TOOLCRIB_REDIS_URL", parse.redis_url, "")
TOOLCRIB_ENCRYPTION_KEYS: list[str] = env.get("TOOLCRIB_ENCRYPTION_KEYS", parse.words, [])
TOOLCRIB_ALLOWED_NETWORKS = env.get("TOOLCRIB_ALLOWED_NETWORKS", parse.networks, parse.networks(""))
TOOLCRIB_EGRESS_PROXY = env.get("TOOLCRIB_EGRESS_PROXY", parse.proxy_url, "")
# A public URL suggests a reverse proxy, most often on this host.
_local_proxy = "127.0.0.1 ::1" if env.get("TOOLCRIB_PUBLIC_URL", str, "") else ""
TOOLCRIB_TRUSTED_PROXIES = env.get("TOOLCRIB_TRUSTED_PROXIES", parse.networks, parse.networks(_local_proxy))
TOOLCRIB_ALLOWED_ORIGINS: list[str] = env.get(
    "TOOLCRIB_ALLOWED_ORIGINS", lambda text: [*map(parse.origin, parse.words(text))], []
)
TOOLCRIB_MAX_CHILDREN = env.get("TOOLCRIB_MAX_CHILDREN", parse.positive_integer, 100)
TOOLCRIB_IDLE_SECONDS = env.get("TOOLCRIB_IDLE_SECONDS", parse.positive_integer, 600)
TOOLCRIB_WATCH_SECONDS = env.get("TOOLCRIB_WATCH_SECONDS", parse.whole_number, 30)
_model = env.get("TOOLCRIB_EMBEDDING_MODEL", str, "Xenova/all-MiniLM-L6-v2" if find_spec("onnxruntime") else "none")
TOOLCRIB_EMBEDDING_MODEL = "" if _model == "none" else _model
TOOLCRIB_CLIENT_METADATA_URL = env.get("TOOLCRIB_CLIENT_METADATA_URL", parse.document_url, "")
TOOLCRIB_BROWSER: list[str] = env.get("TOOLCRIB_BROWSER", shlex.split, []) or env.get(
    "MCP_COMPRESS_ROUTER_BROWSER", str.split, []
)
TOOLCRIB_LOGIN_SECONDS = env.get("TOOLCRIB_LOGIN_SECONDS", parse.positive_integer, 0) or (
    env.get("MCP_COMPRESS_ROUTER_LOGIN_TIMEOUT_MS", parse.positive_integer, 120_000) / 1000
)
TOOLCRIB_PROBE_SECONDS = env.get(
    "TOOLCRIB_PROBE_SECONDS",
    parse.whole_number,
    env.get("MCP_COMPRESS_ROUTER_AUTH_DISCOVERY_TIMEOUT_MS", parse.whole_number, 5000) / 1000,
)
TOOLCRIB_OIDC_ISSUER = env.get("TOOLCRIB_OIDC_ISSUER", parse.issuer, "")
TOOLCRIB_OIDC_GROUPS_CLAIM = env.get("TOOLCRIB_OIDC_GROUPS_CLAIM", str, "groups")
TOOLCRIB_OIDC_OPERATOR_GROUP = env.get("TOOLCRIB_OIDC_OPERATOR_GROUP", str, "")
TOOLCRIB_OIDC_USERNAME_CLAIM = env.get("TOOLCRIB_OIDC_USERNAME_CLAIM", str, "")
TOOLCRIB_OIDC_RECHECK_MINUTES = env.get("TOOLCRIB_OIDC_RECHECK_MINUTES", parse.minutes, 60.0)
TOOLCRIB_OIDC_CLIENT_ID = env.get("TOOLCRIB_OIDC_CLIENT_ID", str, "")
TOOLCRIB_OIDC_CLIENT_SECRET = env.get("TOOLCRIB_OIDC_CLIENT_SECRET", str, "")
TOOLCRIB_PASSWORD_LOGIN = env.get("TOOLCRIB_PASSWORD_LOGIN", parse.switch, True)
# Beside single sign-on, a password alone would be a way round whatever the provider asks for.
TOOLCRIB_SECOND_FACTOR = env.get(
    "TOOLCRIB_SECOND_FACTOR", parse.one_of("optional", "admins", "all"), "all" if TOOLCRIB_OIDC_ISSUER else "optional"
)
TOOLCRIB_CLIENT_DOCUMENTS = env.get("TOOLCRIB_CLIENT_DOCUMENTS", parse.switch, True)
TOOLCRIB_REDIRECT_SCHEMES = ["cursor", "vscode", "vscode-insiders", "warp"]
TOOLCRIB_REDIRECT_SCHEMES += env.get("TOOLCRIB_REDIRECT_SCHEMES", parse.schemes, [])
TOOLCRIB_LOG_LEVEL = env.get("TOOLCRIB_LOG_LEVEL", parse.one_of("debug", "info", "warning", "error"), "info")
TOOLCRIB_LOG_FORMAT = env.get("TOOLCRIB_LOG_FORMAT", parse.one_of("text", "json"), "text")
TOOLCRIB_AUDIT_DAYS = env.get("TOOLCRIB_AUDIT_DAYS", parse.whole_number, 0)
TOOLCRIB_AUDIT_SINK_URL = env.get("TOOLCRIB_AUDIT_SINK_URL", parse.http_url, "")
TOOLCRIB_AUDIT_SINK_HEADERS: dict[str, str] = env.get("TOOLCRIB_AUDIT_SINK_HEADERS", parse.headers, {})
TOOLCRIB_USAGE_DAYS = env.get("TOOLCRIB_USAGE_DAYS", parse.whole_number, 0)
TOOLCRIB_SIGN_IN_DAYS = env.get("TOOLCRIB_SIGN_IN_DAYS", parse.positive_integer, 30)
# The drop-in puts the `.env` beside its config file first.
TOOLCRIB_ENV_FILES = [TOOLCRIB_HOME / ".env"]
SECRET_KEY = env.get("TOOLCRIB_SECRET_KEY", str, "") or env.generated_secret("secret.key")

_database: dict[str, Any] = env.get(
    "TOOLCRIB_DATABASE_URL",
    parse.database,
    {"ENGINE": "django.db.backends.sqlite3", "NAME": str(TOOLCRIB_HOME / "toolcrib.sqlite3")},
)
_sqlite_options = {
    # On macOS a commit reaches the disk only with fullfsync. Other systems ignore it.
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON",
    # A deferred transaction that later writes fails at once on a busy database; an immediate one waits for the lock.
    "transaction_mode": "IMMEDIATE",
    "timeout": 10,
}
_options = _sqlite_options if "sqlite" in _database["ENGINE"] else {"connect_timeout": 5}
# Such a cursor outlasts its transaction, after which a pooler may have given its session away.
_database["DISABLE_SERVER_SIDE_CURSORS"] = True
DATABASES = {"default": {**_database, "OPTIONS": {**_options, **_database.get("OPTIONS", {})}}}
# Hidden from sandboxes, as the home is. SQLite's whole folder is, because its journal files come and go.
_sqlite_file = Path(_database["NAME"]).resolve() if "sqlite" in _database["ENGINE"] else None
TOOLCRIB_PRIVATE_PATHS = [*env.secret_files(), *([_sqlite_file, _sqlite_file.parent] if _sqlite_file else [])]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# What crosses Redis includes people's answers to a tool's questions.
_redis = {"hosts": [TOOLCRIB_REDIS_URL], "symmetric_encryption_keys": [f"toolcrib.bus.{SECRET_KEY}"]}
CHANNEL_LAYERS = {
    "default": (
        {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": _redis}
        if TOOLCRIB_REDIS_URL
        else {"BACKEND": "channels.layers.InMemoryChannelLayer"}
    )
}

DEBUG = False
ROOT_URLCONF = "config.urls"
ASGI_APPLICATION = "config.asgi.application"
TIME_ZONE = "UTC"
USE_I18N = False
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 1024 * 1024

_public = urlsplit(TOOLCRIB_PUBLIC_URL)
_public_host = f"[{_public.hostname}]" if ":" in str(_public.hostname) else str(_public.hostname)
# No other site can be reached by a loopback name, so these stay open for health checks and local clients.
ALLOWED_HOSTS = list(dict.fromkeys([_public_host, "localhost", "127.0.0.1", "[::1]"]))
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
FORCE_SCRIPT_NAME = _public.path or None
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = _public.path or "/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# Cookies ignore the port, so the stock names would collide with any other Django site on this host.
SESSION_COOKIE_NAME = "toolcrib_session"
CSRF_COOKIE_NAME = "toolcrib_csrf"
CSRF_FAILURE_VIEW = "routerapp.people.stale_forms.csrf_failure"

INSTALLED_APPS = [
    "routerapp",
    "tenants",
    # Without autodiscovery, so that commands do not import the admin. config.urls imports it.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "routerapp.oauth.apps.ToolkitConfig",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "routerapp.oauth.popups.keep_opener",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "routerapp.people.sessions.LoginPolicyMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "routerapp.people.stale_forms.ReturnToFormMiddleware",
    "routerapp.submissions.ActOnceMiddleware",
    "axes.middleware.AxesMiddleware",
]

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "routerapp.web.refusals.client_address"
AXES_LOCKOUT_CALLABLE = "routerapp.web.login.locked_out"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"

OAUTH2_PROVIDER = {
    "OIDC_ISS_ENDPOINT": TOOLCRIB_PUBLIC_URL,
    "COMPLIANT_BCP_RFC9700_AUTHZ_RESPONSE_ISS": True,
    # It has only the code and refresh grants, whatever a client registers.
    "OAUTH2_SERVER_CLASS": "oauthlib.oauth2.WebApplicationServer",
    "OAUTH2_VALIDATOR_CLASS": "routerapp.oauth.tokens.Validator",
    "ACCESS_TOKEN_GENERATOR": "routerapp.oauth.tokens.new_access_token",
    "REFRESH_TOKEN_GENERATOR": "routerapp.oauth.tokens.new_refresh_token",
    "ALLOWED_REDIRECT_URI_SCHEMES": ["https", "http", *TOOLCRIB_REDIRECT_SCHEMES],
    "ALLOW_LOCALHOST_LOOPBACK": True,  # on any port
    "CIMD_ENABLED": True,
    "CIMD_METADATA_FETCHER": "routerapp.oauth.clients.DocumentFetcher",
    "CIMD_REGISTRATION_PERMISSION_CLASSES": ["routerapp.oauth.clients.FetchOnlyForConsent"],
}
# They describe parts of the toolkit that routerapp.oauth replaces.
SILENCED_SYSTEM_CHECKS = [f"oauth2_provider.W{number:03}" for number in range(1, 9)]

_oidc = (TOOLCRIB_OIDC_ISSUER, TOOLCRIB_OIDC_CLIENT_ID, TOOLCRIB_OIDC_CLIENT_SECRET)
if any(_oidc) and not all(_oidc):
    raise ImproperlyConfigured("Single sign-on needs all of TOOLCRIB_OIDC_ISSUER, _CLIENT_ID and _CLIENT_SECRET.")

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

_root = Path(__file__).resolve().parent.parent
_wheel_templates = _root / "config" / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_wheel_templates if _wheel_templates.is_dir() else _root / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "libraries": {"toolcrib": "routerapp.admin.tags"},
        },
    }
]

STATIC_URL = f"{_public.path}/static/"
# For the API's docs page. As an installed app, ninja would be imported by every command.
STATICFILES_DIRS = [Path(str(distribution("django-ninja").locate_file("ninja/static")))]
SERVESTATIC_USE_FINDERS = True

_log_calls = TOOLCRIB_LOG_FORMAT == "json" or TOOLCRIB_LOG_LEVEL == "debug"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"text": {"()": "config.logs.TextFormatter"}, "json": {"()": "config.logs.JsonFormatter"}},
    "filters": {"repeats": {"()": "config.logs.OncePerMinute"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": TOOLCRIB_LOG_FORMAT, "filters": ["repeats"]}
    },
    # Libraries stay at warning whatever the level: below it they log URLs and headers, which may hold secrets.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        # It logs a traceback every second of an outage, which the bus reports in one line.
        "channels_redis": {"level": "CRITICAL"},
        "routerapp": {"level": TOOLCRIB_LOG_LEVEL.upper()},
        # A line for every call suits a log collector, but is too much for a terminal.
        "routerapp.calls": {"level": "NOTSET" if _log_calls else "WARNING"},
    },
}

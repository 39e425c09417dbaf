"""The `.env` file, the example files for Compose and systemd, and a pooler."""

import os
import re
import subprocess
from unittest.mock import patch

import pytest
import yaml

from config.environment import Environment, public_url
from tests.harness.installation import ROOT, TOOLCRIB
from tests.harness.waiting import PATIENCE_SECONDS
from tests.operations.services import PgBouncer
from tests.servers.launch import text_of


def test_the_env_file_gives_libraries_their_variables_and_keeps_the_rest_from_children(tmp_path):
    for_libraries = {"OTEL_SERVICE_NAME": "tools", "no_proxy": "localhost", "SSL_CERT_FILE": "/etc/corp.pem"}
    others = {"https_proxy": "http://127.0.0.1:2", "TOOLCRIB_SECRET_KEY": "ours", "WIKI_TOKEN": "theirs"}
    (tmp_path / ".env").write_text("".join(f"{name}={value}\r\n" for name, value in (for_libraries | others).items()))
    given = {"TOOLCRIB_HOME": str(tmp_path), "HTTPS_PROXY": "http://127.0.0.1:1"}

    with patch.dict(os.environ, given, clear=True):
        Environment()
        assert os.environ == given | for_libraries


def test_a_public_url_may_have_only_a_plain_path():
    assert public_url("https://Example.com:443/Tools/v1.2/") == "https://example.com/Tools/v1.2"
    for rest in ("/a/../b", "//a", "/a b", "/a%2Fb", "/a?b=1", "/é"):
        with pytest.raises(ValueError, match="plain path"):
            public_url(f"https://example.com{rest}")


def test_compose_passes_the_env_file_on_and_overrides_none_of_its_settings():
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["toolcrib"]
    fixed = [name for name, value in service["environment"].items() if not value.startswith(f"${{{name}:-")]

    assert (service["env_file"], fixed) == (".env", ["POSTGRES_PASSWORD"])


def test_the_unit_outlives_a_child_that_is_killed_for_memory():
    """Only the setting is checked. To see it work needs systemd as process 1, which a container lacks."""
    assert re.search(r"^OOMPolicy=continue$", (ROOT / "deploy" / "toolcrib@.service").read_text(), re.MULTILINE)


def test_commands_that_start_together_and_a_gateway_work_through_pgbouncer(postgres, new_cluster):
    with PgBouncer(postgres) as pooler, new_cluster(migrated=False) as cluster:
        direct = cluster.env["TOOLCRIB_DATABASE_URL"]
        cluster.env["TOOLCRIB_DATABASE_URL"] = direct.replace(f":{postgres.port}/", f":{pooler.port}/")

        starting = [cluster.start([*TOOLCRIB, "tenant", "list"], stderr=subprocess.STDOUT) for _ in range(4)]
        outputs = [process.communicate(timeout=3 * PATIENCE_SECONDS)[0] for process in starting]
        assert all("default" in output for output in outputs), outputs
        tenant = cluster.serve().new_tenant()
        tenant.add_sample()

        assert text_of(tenant.client().invoke("echo", {"text": "pooled"})) == "pooled"
        assert [row["tool"] for row in tenant.audit()] == ["echo"]
        here = "SELECT oid FROM pg_database WHERE datname = current_database()"
        held = f"SELECT * FROM pg_locks WHERE locktype = 'advisory' AND objid = {0x746F6F6C} AND database = ({here})"
        assert postgres.query(held, direct) == []
        shown = "SHOW idle_in_transaction_session_timeout"
        assert {postgres.query(shown, cluster.env["TOOLCRIB_DATABASE_URL"])[0] for _ in range(6)} == {("0",)}
        assert "Traceback" not in tenant.gateway.log

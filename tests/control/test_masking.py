import pytest

from routerapp.core.masking import MASK
from routerapp.core.masking.settings import mask_arguments, restore_arguments


@pytest.mark.parametrize(
    "arguments",
    [
        ["--api-key", "hunter2"],
        ["--token=hunter2"],
        ["-e", "GITHUB_TOKEN=hunter2"],
        ["--header", "Authorization: Bearer hunter2"],
        ["postgres://app:hunter2@db/app"],
        ["https://wiki.example.com/mcp?page=1&api_key=hunter2"],
        ['{"password": "hunter2"}'],
        ["serve", "ghp_hunter2hunter2"],
        ["--with=sk-proj-hunter2hunter2hunter2"],
        ["-t", "xoxb-12-hunter2hunter2"],
        ["serve", "eyJhbGciOiJIUzI1NiJ9.hunter2hunter2.c2ln"],
        ["-c", "serve --token hunter2 --quiet"],
        ["--header", "X-Team: hunter2"],
        ["--db-pass", "hunter2"],
        ["--pw", "hunter2"],
        ["-p", "hunter2"],
        ["-p", "two hunter2 words"],
        ["-uroot", "-phunter2"],
        ["-p=hunter2"],
        ["-u", "bob:hunter2"],
        ["--user=bob:hunter2"],
        ["-c", "mysql -phunter2 && curl -u bob:hunter2 x && mongosh -p 'a hunter2'"],
        ["root:hunter2@tcp(db:3306)/app"],
        ["serve", "hunter2aB3dE9fG7hJ1kL5m"],
        ["https://wiki.example.com/s/hunter2aB3dE9fG7hJ1kL5m==/mcp"],
        ["https://wiki.example.com/mcp?x=hunter2aB3dE9fG7hJ1kL5m&page=2"],
    ],
)
def test_a_secret_argument_is_masked_and_comes_back_when_the_mask_is_sent(arguments):
    shown = mask_arguments(arguments)

    assert "hunter2" not in str(shown)
    assert mask_arguments(shown) == shown
    assert restore_arguments(["--verbose", *shown], arguments) == ["--verbose", *arguments]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-y", "@scope/server", "/notes"],
        ["--token", "${TOKEN}"],
        ["--auth", "--v"],
        ["-p", "5432", "-p", "127.0.0.1:80:8080", "-p8080", "-port", "80", "-p", "${PASSWORD}", "-p", "/srv/project"],
        ["-y", "-p", "@scope/server", "-p", "server@1.2.3", "-u", "1000:1000", "image:1@sha256:abc"],
        [
            "--bypass",
            "cache",
            "npm_config_registry_mirror",
            "mcp-server-postgres-2025-04",
            "/srv/9f86d081884c7d659a2feaa0",
        ],
        [
            "--tenant-id",
            "72f988bf-86f1-41af-91ab-2d7cd011db47",
            "https://example.com/v1/knowledge-base-search-2025/mcp",
        ],
        ["--header", "Authorization: Bearer ${hf_token_for_production}"],
    ],
)
def test_other_arguments_are_shown_as_they_are(arguments):
    assert mask_arguments(arguments) == arguments


def test_a_mask_stands_only_for_the_secret_of_its_own_flag():
    stored = ["--key", "one", "--token", "two"]

    assert restore_arguments(["--token", MASK, "--key", MASK], stored) == ["--token", "two", "--key", "one"]
    assert restore_arguments(["--print", MASK], stored) == ["--print", MASK]

"""Arguments and URLs are encrypted, in servers, library entries and the history."""

import json

from tests.operations.release import RELEASES
from tests.operations.upgrades.test_releases import empty_home, unpack  # noqa: F401

# No pattern takes this for a secret.
WORD = "marmalade"
EARLIER = f"""
UPDATE tenants_server SET args = '["{WORD}", "-p", "{WORD}-2"]' WHERE name = 'sample';
UPDATE tenants_server SET url = 'http://127.0.0.1:1/{WORD}', token_url = 'http://127.0.0.1:1/{WORD}' WHERE name = 'crm';
UPDATE tenants_libraryentry SET args = '["{WORD}"]';
UPDATE tenants_change SET details = '{{"args": {{"old": null, "new": ["{WORD}", "-p", "{WORD}-2"]}}}}'
  WHERE kind = 'server' AND name = 'sample' AND action = 'add';
"""


def rotate_and_drop_the_old_keys(installation):
    installation.cli("rotate-secrets")
    keys = installation.home / "encryption.keys"
    keys.write_text(keys.read_text().split()[0])


def test_what_a_release_stored_plain_is_encrypted_and_follows_a_rotation(empty_home):  # noqa: F811
    on_postgresql = empty_home.env["TOOLCRIB_DATABASE_URL"]
    unpack(RELEASES / "0.2.0", empty_home, EARLIER.replace("UPDATE ", "UPDATE public.") if on_postgresql else EARLIER)
    assert WORD.encode() in empty_home.stored_bytes()

    empty_home.cli("list")
    assert WORD.encode() not in empty_home.stored_bytes()
    rotate_and_drop_the_old_keys(empty_home)

    assert empty_home.json("-t", "acme", "get", "sample", "--reveal")["args"] == [WORD, "-p", f"{WORD}-2"]
    assert empty_home.json("-t", "acme", "get", "crm")["token_url"] == f"http://127.0.0.1:1/{WORD}"
    assert empty_home.json("library", "list")[0]["args"] == [WORD]
    assert json.dumps([WORD, "-p", "********"]) in json.dumps(empty_home.json("-t", "acme", "history"))


def test_an_upgrade_without_the_key_says_so_and_works_once_it_is_back(empty_sqlite_home):
    unpack(RELEASES / "0.2.0", empty_sqlite_home, EARLIER)
    keys, away = empty_sqlite_home.home / "encryption.keys", empty_sqlite_home.folder / "away"
    keys.rename(away)

    done = empty_sqlite_home.run("list")

    assert (done.returncode, keys.exists()) == (1, False)
    assert "The upgrade encrypts" in done.stderr
    assert "Traceback" not in done.stderr
    away.rename(keys)
    assert empty_sqlite_home.json("library", "list")[0]["args"] == [WORD]


def test_what_is_added_now_is_never_stored_plain(installation):
    installation.cli("add", "db", "--no-sandbox", "--", "true", WORD, "-p", f"{WORD}-2")
    installation.cli("add", "web", f"http://127.0.0.1:1/{WORD}?api_key={WORD}-2")
    installation.cli("library", "add", "entry", f"http://127.0.0.1:1/{WORD}")
    installation.cli("add", "made", "--from", "entry")
    installation.cli("set", "db", "--", "true", f"{WORD}-3")
    installation.cli("remove", "web")
    rotate_and_drop_the_old_keys(installation)

    assert WORD.encode() not in installation.stored_bytes()
    assert installation.json("get", "db")["args"] == [f"{WORD}-3"]
    history = json.dumps(installation.json("history"))
    assert (WORD in history, f"{WORD}-2" in history) == (True, False)

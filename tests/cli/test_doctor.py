import json


def test_a_new_installation_is_healthy_until_its_address_is_unencrypted(installation):
    assert {finding["status"] for finding in installation.json("doctor")} == {"ok"}

    done = installation.run("doctor", env=installation.env | {"TOOLCRIB_PUBLIC_URL": "http://gateway.example.com"})

    assert done.returncode == 0
    assert "[warning]" in done.stdout
    assert "To mend: Put a TLS proxy in front" in done.stdout


def test_each_server_is_checked_and_each_fault_has_a_remedy(tenant, attempt):
    tenant.add_sample("good", "--disabled-tools", "typo")
    tenant.add_sample("off", "--disabled")
    tenant.cli("add", "broken", "no-such-program")

    done = attempt("doctor", "--json")

    findings = [finding for finding in json.loads(done.stdout) if "/" in finding["subject"]]
    assert done.returncode == 1
    assert sorted((each["subject"], each["status"], bool(each["remedy"])) for each in findings) == [
        (f"{tenant.slug}/broken", "failed", True),
        (f"{tenant.slug}/broken", "warning", True),  # unconfined
        (f"{tenant.slug}/good", "ok", False),
        (f"{tenant.slug}/good", "warning", True),  # unconfined
        (f"{tenant.slug}/good", "warning", True),
        (f"{tenant.slug}/off", "skipped", False),
    ]
    assert tenant.received("off", "started") == []


def test_it_names_the_tools_that_cursor_drops_once_a_key_lists_them(tenant):
    room = 60 - len(f"toolcrib-{tenant.slug}") - len("disk_")
    fits, too_long = "a" * (room - 1), "b" * room
    tenant.add_listing("disk", [{"name": name, "inputSchema": {"type": "object"}} for name in (fits, too_long)])
    assert "Cursor" not in tenant.cli("doctor")

    tenant.add_key("editor", "--view", "flat")

    [finding] = [finding for finding in tenant.json("doctor") if "Cursor" in finding["detail"]]
    assert (finding["subject"], finding["status"]) == (f"{tenant.slug}, flat view", "warning")
    assert finding["detail"].endswith(f": disk_{too_long}.")
    assert "at most 11 characters" in finding["remedy"]

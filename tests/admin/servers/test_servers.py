import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.admin.base import page_url
from routerapp.admin.fields import LinesField
from routerapp.control.servers.changes import save_server
from tenants.models import AuditRow, Change, Server
from tests.admin.forms import errors_of, fields_of, submit
from tests.admin.teams import OPERATOR, REMOTE_URL, SECRET, logged_in
from tests.harness.waiting import eventually
from tests.servers.launch import Download, stdio_command

ADD, PASTE = "/admin/tenants/server/add/", "/admin/tenants/server/import/"


def test_saving_an_untouched_form_changes_nothing(operator, ours):
    odd = {"args": ["", " padded ", '"quoted"', "two\nlines"], "description": "One.\nTwo.", "prefix": ""}
    save_server(OPERATOR, ours.local, {**odd, "allowed_tools": []})
    latest = Change.objects.first().pk
    for row in (ours.local, ours.remote, ours.tenant, ours.key, ours.admin):
        assert "Saved the" in submit(operator, row).text
    assert list(Change.objects.filter(pk__gt=latest).values("name", "details")) == []


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text()))
def test_any_list_of_arguments_survives_its_text_box(arguments):
    field = LinesField()
    assert field.clean(field.prepare_value(arguments).replace("\n", "\r\n")) == arguments


def test_editing_around_a_masked_secret_keeps_it(operator, ours):
    shown = fields_of(operator.get(page_url(ours.local)))["args"]
    submit(operator, ours.local, args=f"{shown}\r\n/srv/my files\r\n")
    assert ours.local.args[-3:] == ["--token", SECRET, "/srv/my files"]


def test_headers_are_kept_replaced_added_and_removed(ours):
    client = logged_in(ours.admin)

    def headers(changes):
        submit(client, ours.remote, changes)
        return {header.name: header.value for header in ours.remote.headers.all()}

    added = {"headers-TOTAL_FORMS": 2, "headers-1-name": "X-New", "headers-1-value": " new\r\n"}
    assert headers(added) == {"X-heron-remote": f"Bearer {SECRET}", "X-New": "new"}
    assert headers({"headers-0-DELETE": "on", "headers-1-value": "newer"}) == {"X-New": "newer"}


def test_renaming_a_header_asks_for_its_value_and_loses_nothing(operator, ours):
    assert "has no stored value to keep" in submit(operator, ours.remote, {"headers-0-name": "X-Other"}).text
    assert ours.remote.headers.get().value == f"Bearer {SECRET}"


def test_a_client_secret_is_replaced_and_removed(operator, ours):
    submit(operator, ours.remote, client_secret="another")
    assert ours.remote.client_secret == "another"
    submit(operator, ours.remote, client_secret_empty="on")
    assert ours.remote.client_secret == ""


def test_a_refused_form_returns_no_secret_and_saving_again_stores_it(operator, ours):
    typed = {"headers-0-name": "X-Key", "headers-0-value": SECRET, "client_secret": SECRET, "tenant": ours.tenant.pk}
    refused = submit(operator, ADD, typed, name="no spaces", url=f"{REMOTE_URL}?token={SECRET}")
    assert "name" in errors_of(refused)
    assert SECRET not in refused.text
    refused = operator.post(ADD, fields_of(refused) | {"name": "still wrong"})
    assert SECRET not in refused.text
    corrected = fields_of(refused) | {"name": "fine"}
    assert "Enter the secret again" in logged_in(ours.admin).post(ADD, corrected).text
    operator.post(ADD, corrected)
    server = Server.objects.get(name="fine")
    assert (server.headers.get().value, server.client_secret) == (SECRET, SECRET)
    assert server.url == f"{REMOTE_URL}?token={SECRET}"


def test_a_refused_form_keeps_a_new_secret_among_the_arguments(operator, ours):
    refused = submit(operator, ours.local, name="no spaces", args="--token\r\nreplaced-9")
    assert "replaced-9" not in refused.text
    operator.post(page_url(ours.local), fields_of(refused) | {"name": "fine"})
    assert Server.objects.get(name="fine").args == ["--token", "replaced-9"]


def test_a_new_origin_drops_the_secrets_and_says_so_first(ours):
    client = logged_in(ours.admin)
    asked = submit(client, ours.remote, url=REMOTE_URL.replace("http:", "https:"))
    assert "headers.X-heron-remote, client_secret" in asked.text
    assert ours.remote.headers.exists()
    page = client.post(page_url(ours.remote), fields_of(asked), follow=True)
    assert "drops these secrets" in page.text
    assert not ours.remote.headers.exists()


@pytest.mark.parametrize(
    ("typed", "stored"),
    [({}, None), ({"allowed_tools_empty": "on"}, []), ({"allowed_tools": " a_*\r\n\r\nb \r\n"}, ["a_*", "b"])],
)
def test_a_blank_allow_list_exposes_all_unless_it_is_meant_to_be_empty(operator, ours, typed, stored):
    submit(operator, ours.local, typed)
    assert ours.local.allowed_tools == stored


def test_a_malformed_pattern_is_refused_and_an_unmatched_one_is_a_warning(operator, ours):
    assert "disabled_tools" in errors_of(submit(operator, ours.local, disabled_tools="[abc"))
    assert "matches none of the tools" in submit(operator, ours.local, disabled_tools="nothing_*").text


def test_the_preview_names_the_tools_that_a_filter_hides_and_their_callers(operator, ours):
    preview = operator.post(page_url(ours.local, "preview_filter"), {"disabled_tools": "*_{read,delete}"})
    callers = {name: [usage["key"] for usage in usages] for name, usages in preview.context["hidden"]}
    assert callers == {"heron_read": ["heron-key"], "heron_delete": []}
    assert "1 of 3 tools are exposed" in preview.text
    assert Server.objects.get(pk=ours.local.pk).disabled_tools == []


def test_the_tool_list_is_searched_and_gives_each_tools_rule(operator, ours):
    save_server(OPERATOR, ours.local, {"disabled_tools": ["*_delete"]})
    (row,) = operator.get(page_url(ours.local), {"q": "DELETE"}).context["tools"]["rows"]
    assert (row.tool.name, row.decision.is_hidden) == ("heron_delete", True)
    assert "*_delete" in row.decision.basis
    assert row.tokens > 0


@pytest.mark.django_db(transaction=True)
def test_a_failed_test_shows_the_reason_and_the_end_of_stderr(operator, ours):
    save_server(OPERATOR, ours.local, {"args": ["-c", "raise SystemExit('No licence' + ' file.')"]})
    page = submit(operator, ours.local, _test="").text
    assert "exited with status 1" in page
    assert "No licence file." in page


def paste(team, **entry):
    return {"tenant": team.tenant.pk, "config": json.dumps({"mcpServers": {"pasted": entry}})}


def test_a_pasted_command_is_shown_whole_then_imported_and_tested(operator, ours):
    command, *args = stdio_command("--name", "x" * 500)
    form = paste(ours, command=command, args=args, env={"TOKEN": SECRET}, sandbox=False)
    preview = operator.post(PASTE, form)
    assert "x" * 500 in preview.text
    assert SECRET not in preview.text
    assert not Server.objects.filter(name="pasted").exists()
    operator.post(PASTE, form | fields_of(preview) | {"_import": "test"})
    server = Server.objects.get(name="pasted")
    assert (server.args, server.env.get().value, server.state.status) == (args, SECRET, "ok")


@pytest.mark.django_db(transaction=True)
def test_a_server_that_is_still_starting_is_not_shown_as_failed(operator, ours, tmp_path):
    download = Download(tmp_path)
    command, *args = download.command()
    form = paste(ours, command=command, args=args, connectTimeout=0.2, sandbox=False)
    imported = operator.post(PASTE, form | fields_of(operator.post(PASTE, form)) | {"_import": "test"}, follow=True)
    tested = submit(operator, Server.objects.get(name="pasted"), _test="")
    for page in (imported.text, tested.text):
        assert "is still starting." in page
        assert "Could not connect" not in page
        assert '<span class="badge warn">starting</span>' in page
    assert "errornote" not in tested.text

    download.finish()
    eventually(lambda: Server.objects.get(name="pasted").state.status != "starting")


def test_only_what_was_previewed_is_imported(operator, ours):
    seal = fields_of(operator.post(PASTE, paste(ours, command="shown")))
    page = operator.post(PASTE, paste(ours, command="other") | seal | {"_import": ""}, follow=True)
    assert "changed after its preview" in page.text
    assert not Server.objects.filter(name="pasted").exists()


def test_a_tenant_admin_cannot_paste_a_command(ours):
    preview = logged_in(ours.admin).post(PASTE, paste(ours, command="anything"))
    assert "operator" in preview.text
    assert "_import" not in preview.text


def test_a_broken_config_is_refused_by_line_and_column(operator, ours):
    assert "line 2, column" in operator.post(PASTE, {"tenant": ours.tenant.pk, "config": '{\n"a" 1}'}).text.lower()


@pytest.mark.django_db(transaction=True)
def test_trying_a_tool_is_typed_filtered_and_audited_like_any_call(operator, ours):
    submit(operator, ours.local, _test="")
    url = f"{page_url(ours.local, 'try')}?tool=add"

    def attempt(**boxes):
        texts = operator.post(url, boxes).context["texts"]
        row = AuditRow.objects.first()
        return texts[0], (row.key, row.status, row.arguments)

    assert attempt(argument_a="2", argument_b="3") == ("5", ("admin/root", "ok", {"a": 2, "b": 3}))
    assert attempt(more='{"a": "two"}')[1][1] == "invalid"
    save_server(OPERATOR, ours.local, {"disabled_tools": ["add"]})
    assert attempt(argument_a="2", argument_b="3")[1][1] == "denied"

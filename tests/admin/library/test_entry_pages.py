"""An operator keeps the library, and tenants' admins only read it."""

import pytest

from routerapp.admin.base import page_url
from routerapp.admin.library.pages import LibraryAdmin
from routerapp.control.library import save_entry
from tenants.models import Change, LibraryEntry
from tests.admin.access.test_roles import stored
from tests.admin.forms import errors_of, fields_of, submit
from tests.admin.teams import OPERATOR, REMOTE_URL, SECRET, add_member, logged_in
from tests.admin.walk import text_of

LIST = "/admin/tenants/libraryentry/"
ADD = f"{LIST}add/"


def pages_of(entry):
    return [LIST, ADD, *(page_url(entry, page) for page in ("change", "delete", "history"))]


def test_an_operator_publishes_an_entry_and_describes_its_inputs_in_rows(operator):
    rows = {
        **{"headers-0-name": "Authorization", "headers-0-value": "Bearer ${input:TOKEN}", "inputs-TOTAL_FORMS": 2},
        **{"inputs-0-name": "SPACE", "inputs-0-help": "Which.", "inputs-0-secret": None, "inputs-0-default": "main"},
        **{"inputs-1-name": "TAG", "inputs-1-optional": "on"},
    }
    submit(operator, ADD, rows, name="wiki", url=REMOTE_URL + "/${input:SPACE}?tag=${input:TAG}")
    entry = LibraryEntry.objects.get()
    assert entry.inputs == {
        "SPACE": {"help": "Which.", "secret": False, "default": "main"},
        "TAG": {"help": "", "secret": False, "default": ""},
        "TOKEN": {"help": "", "secret": True, "default": None},
    }
    submit(operator, entry)
    assert list(Change.objects.filter(kind="library entry").values_list("action", "actor")) == [("add", "root")]
    assert "wiki" in operator.get(page_url(entry, "history"), follow=True).text


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"inputs-TOTAL_FORMS": 3, "inputs-2-name": "OTHER"}, "Nothing in the entry uses"),
        ({"inputs-TOTAL_FORMS": 3, "inputs-2-name": "BOOK"}, "same name"),
        ({"inputs-TOTAL_FORMS": 3, "inputs-2-help": "Nameless."}, "required"),
        ({"inputs-1-default": "x"}, "cannot be secret"),
        ({"sandbox": None}, "only if the entry is sandboxed"),
    ],
)
def test_a_bad_input_is_refused_with_its_reason(operator, entry, typed, reason):
    before = entry.inputs
    assert reason in submit(operator, entry, typed).text
    assert (entry.inputs, entry.sandbox) == (before, True)


def test_a_change_names_the_servers_that_it_reaches_and_waits_for_a_second_save(operator, entry, use, ours, theirs):
    first, url = use(ours), page_url(entry)
    asked = submit(operator, entry, read_paths="/srv/other")
    assert "This change to read_paths reaches 1 server: heron/heron-notes." in asked.text
    assert entry.read_paths == ["/srv/notes"]

    second = use(theirs)
    asked = operator.post(url, fields_of(asked))
    assert "2 servers: heron/heron-notes, zebra/zebra-notes." in asked.text
    assert "reached 2 servers" in operator.post(url, fields_of(asked), follow=True).text
    for row in (entry, first, second):
        row.refresh_from_db()
        assert row.read_paths == ["/srv/other"]


def test_two_tabs_keep_each_others_inputs_and_are_told_of_a_clash(operator, entry):
    url, opened = page_url(entry), fields_of(operator.get(page_url(entry)))
    submit(operator, entry, {"inputs-0-help": "First tab."}, args="--book=${input:BOOK}\n--shelf=${input:SHELF}")
    assert operator.post(url, opened | {"inputs-1-help": "Second tab."}).status_code == 302
    refused = operator.post(url, opened | {"inputs-0-help": "Third tab."})
    assert all(text in str(errors_of(refused)) for text in ("changed elsewhere", "First tab.", "Third tab."))
    entry.refresh_from_db()
    assert [each["help"] for each in entry.inputs.values()] == ["First tab.", "Second tab.", ""]

    operator.post(url, fields_of(refused))
    entry.refresh_from_db()
    assert [each["help"] for each in entry.inputs.values()] == ["Third tab.", "Second tab.", ""]


@pytest.mark.parametrize("unseen", [False, True], ids=["in use", "used since the check"])
def test_an_entry_in_use_is_not_deleted(operator, entry, use, ours, monkeypatch, unseen):
    server, url = use(ours), page_url(entry, "delete")
    with monkeypatch.context() as patch:
        if unseen:
            patch.setattr(LibraryAdmin, "panels", lambda *_: {"servers": []})
        assert "heron/heron-notes" in operator.post(url, {"post": "yes"}, follow=True).text
    assert LibraryEntry.objects.filter(pk=entry.pk).exists()

    server.delete()
    operator.post(url, {"post": "yes"})
    assert not LibraryEntry.objects.filter(pk=entry.pk).exists()


def test_a_tenants_admin_reads_entries_changes_none_and_sees_no_other_tenant(operator, entry, use, ours, theirs):
    use(ours), use(theirs)
    save_entry(OPERATOR, entry, {"description": "Keeps notes."})
    client, before = logged_in(ours.admin), stored(ours.admin)
    form = fields_of(operator.get(page_url(entry))) | {"name": "mine", "command": "sh", "post": "yes"}
    for url in [*pages_of(entry), "/admin/tenants/change/"]:
        for response in (client.get(url, follow=True), client.post(url, form, follow=True)):
            assert theirs.slug not in text_of(response), url
            assert SECRET not in text_of(response), url
    assert stored(ours.admin) == before
    text = client.get(page_url(entry)).text
    assert all(each in text for each in ("notes-server", "/srv/notes", "Which book.", "heron/heron-notes"))
    assert "_save" not in text


@pytest.mark.parametrize("role", ["viewer", "member"])
def test_nobody_else_sees_the_library(operator, entry, ours, role):
    user = add_member(ours.tenant, "someone", role)
    client, before = logged_in(user), stored(user)
    form = fields_of(operator.get(page_url(entry))) | {"name": "mine", "tenant": ours.tenant.pk, "post": "yes"}
    absent = LibraryEntry(pk=entry.pk + 100)
    uses = [f"/admin/tenants/server/add/?entry={name}" for name in (entry.name, "absent")]
    for url in {*pages_of(entry), *pages_of(absent), *uses}:
        for response in (client.get(url), client.post(url, form)):
            assert response.status_code == (403 if role == "viewer" else 302), url
    assert stored(user) == before
    assert LIST not in client.get("/admin/", follow=True).text

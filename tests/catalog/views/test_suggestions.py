"""What a model is told when it searches, lists many tools or makes a name up."""

from routerapp.catalog.filters import ToolFilter
from tests.catalog.builders import INTEGER, TEXT, definition, invoke, look_up, server, text_of, view_of

START = definition("start_process", "Run a command in a shell.", required=["command"], command=TEXT, wait=INTEGER)
START["outputSchema"] = {"type": "object", "properties": {"pid": INTEGER}, "required": ["pid"]}
READ = definition("read_file", "Read a file. Prefer this to execute_command with cat.")
SHELL = server("shell", START, READ, definition("kill_process", "End a process."))
LINE = "start_process(command: string, wait?: integer)"


def answer(refusal):
    return refusal.answer()["content"][0]["text"]


def test_a_match_is_the_line_of_a_listing():
    for code_mode in (False, True):
        view = view_of(SHELL, code_mode=code_mode)
        match = look_up(view, query="run a command").splitlines()[0]
        assert match.startswith(f"shell/{LINE}")
        assert match.removeprefix("shell/") in look_up(view, server="shell").splitlines()
        assert ("pid" in match) == code_mode


def test_a_long_listing_says_that_a_query_narrows_it():
    view = view_of(SHELL, server("api", START, *(f"get_{number}" for number in range(30))))
    assert look_up(view, server="api").startswith("31 tools. To see only the best matches, pass query too.")
    assert look_up(view, server="api", query="command").startswith("api/start_process(")
    assert "query" not in look_up(view, server="shell")


def test_a_wrong_name_gets_the_best_matches():
    view = view_of(SHELL, server("notes", "add_note"))
    for name in ("shell", "notes", "terminal"):
        assert f"The best matches:\nshell/{LINE}" in answer(invoke(view, name, "execute_command"))
    assert f"shell/{LINE}" in look_up(view, tools=["execute_command"])
    assert "best matches" not in answer(invoke(view, "shell", "zzz"))
    groups = view_of(SHELL, view="groups", group_by="server")
    assert f"The best matches:\n{LINE}" in answer(groups.resolve("shell", {"command": "execute_command"}))
    flat = view_of(SHELL, view="flat")
    assert f"The best matches:\nshell_{LINE}" in flat.resolve("shell_execute_command", {}).answer().message


def test_the_matches_tell_nothing_of_a_hidden_tool():
    hiding = view_of(server("shell", START, "stop_process", filter=ToolFilter(disabled=("start_process",))))
    lacking = view_of(server("shell", "stop_process"))
    for name in ("start_process", "execute_command"):
        assert answer(invoke(hiding, "shell", name)) == answer(invoke(lacking, "shell", name))
    flat = [view_of(*view.catalog.servers, view="flat") for view in (hiding, lacking)]
    assert len({view.resolve("shell_start_process", {}).answer().message for view in flat}) == 1
    assert "stop_process" in text_of(invoke(hiding, "shell", "start_process"))

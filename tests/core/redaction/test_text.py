import itertools
import json
import subprocess
import sys
from random import Random

import pytest

from benchmarks.redacting.samples import is_left, sample
from routerapp.core.errors import ToolcribError
from routerapp.core.masking.redaction import KINDS, PatternError, Redactor, check_pattern, has_marker
from routerapp.core.masking.redaction.pieces import PIECE

CARD = "4111111111111111"
RANDOM = "q7Zr2LmX9vTb4KpW8sNd3HcY6fGj1AeU5oRi"
everything = Redactor(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_found_in_its_usual_spellings(kind):
    chance = Random(1)
    for each in (sample(kind, chance) for _ in range(200)):
        redacted, count = everything.text(each.text)
        assert not is_left(each, redacted), each
        assert count == redacted.count(f"[redacted {kind}]") == 1, each
        assert everything.text(redacted) == (redacted, 0)
        if each.text.startswith("{"):
            assert json.loads(redacted).keys() == json.loads(each.text).keys()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("In 2024 4111 1111 1111 1111 123 was used.", "In 2024 [redacted card] 123 was used."),
        (f"1,{CARD},2", "1,[redacted card],2"),
        (f"Use ghp_{RANDOM}.", "Use [redacted secret]."),
        (f"?q=%20ghp_{RANDOM}&a=1", "?q=%20[redacted secret]&a=1"),
        ("redis://:p@ss1@db.example:6379", "redis://:[redacted secret]@db.example:6379"),
        ("Server=a;Pwd=hunter22;Port=1", "Server=a;Pwd=[redacted secret];Port=1"),
        ("DB_PASSWORD=sunshine", "DB_PASSWORD=[redacted secret]"),
        ('{"password": "Sunshine"}', '{"password": "[redacted secret]"}'),
        (f"No.{CARD},{CARD}", "No.[redacted card],[redacted card]"),
        ("- name: DB_PASSWORD\n  value: hunter22", "- name: DB_PASSWORD\n  value: [redacted secret]"),
        (f"-----BEGIN PRIVATE KEY-----\n{RANDOM}\n(cut short)", "[redacted secret]\n(cut short)"),
        ("+44 20 7946 0958 2026", "[redacted phone] 2026"),
        ("\ud800 ann@corp.example", "\ud800 [redacted email]"),
        (f'{{"a": {CARD}, "b": [1, {CARD}.0]}}', '{"a": "[redacted card]", "b": [1, "[redacted card]"]}'),
        (f'{{"a": "\\"x\\\\", "b": "1, {CARD}, 2"}}', '{"a": "\\"x\\\\", "b": "1, [redacted card], 2"}'),
        (f'Found:\n{{"a": {CARD}\n}}', 'Found:\n{"a": "[redacted card]"\n}'),
        (f'["{{\\"a\\": {CARD}}}"]', '["{\\"a\\": \\"[redacted card]\\"}"]'),
        ('{"ssn": 536221234}', '{"ssn": "[redacted ssn]"}'),
        (r'["\nann\u0040corp.example\t"]', r'["\n[redacted email]\t"]'),
    ],
)
def test_only_the_value_is_replaced(text, expected):
    assert everything.text(text)[0] == expected


@pytest.mark.parametrize(
    "text",
    [
        *("4111111111111112", f"0.{CARD}", f'{{"id": {CARD}, "orderId": "{CARD}"}}', f"a{CARD}f"),
        *("1767085200000", "1767085200000000", "20260105093000", "2026-01-05T09:30:00.123+05:30", "+1000 2026"),
        *("385e2ab9c1d04f7e8a6b5c4d3e2f1a0b9c8d7e6f", "41111111-1111-1111-8111-411111111111", "10.200.300.4000"),
        *(
            "1.22.333",
            "4211:11111",
            "I123:456;789:1011",
            "123-45-67890",
            "000-12-3456",
            "PN-123-45-6789",
            "+37.7749295",
        ),
        *("DE89370400440532013001", "react@18.2.0", "logo@2x.png", "git@git.example:a/b.git", "@ann"),
        *("ghp_xxxxxxxxxxxxxxxxxxxx", "sk-your-api-key-goes-here", "pk_orders_customer_id_2024", "task-" + RANDOM),
        *("API_KEY=${API_KEY}", "password: <your password>", '"password": "string"', "password = getpass(prompt)"),
        *("token = dict(parse_qsl(response.text))", "secret = base64.encodebytes(a).decode()", "Password: incorrect"),
        *("password=settings.DB_PASSWORD", "postgres://user:password@db/a", "Bearer YOUR_ACCESS_TOKEN_HERE"),
        *(f'"nextPageToken": "{RANDOM}"', "max_token: 1000000", "-----BEGIN PRIVATE KEY-----\n...\n"),
    ],
)
def test_ids_hashes_times_versions_code_and_placeholders_stay(text):
    assert everything.text(text) == (text, 0)


def test_only_the_chosen_kinds_are_redacted():
    assert Redactor(["email"]).text(f"{CARD} ann@corp.example") == (f"{CARD} [redacted email]", 1)
    with pytest.raises(ToolcribError, match="'cards' is not a kind"):
        Redactor(["cards"])


@pytest.mark.parametrize("before_the_end", range(0, 36, 3))
def test_a_value_is_found_once_where_two_pieces_meet(before_the_end):
    padding = "\n" * (PIECE // 2 - 12) + "a" * before_the_end
    redacted, count = everything.text(json.dumps([padding, int(CARD), f"\n{CARD}", padding, int(CARD)]))
    assert count == 3
    assert json.loads(redacted) == [padding, "[redacted card]", "\n[redacted card]", padding, "[redacted card]"]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"EMP-\d+", "é \ud800 EMP-12.", "é \ud800 [redacted pattern]."),
        (r"\bMüller\b", r'["\nM\u00fcller"]', r'["\n[redacted pattern]"]'),
        (r"CORP\\\w+", r"by CORP\nancy", "by [redacted pattern]"),
        (r"CORP\\\w+", r'["CORP\\nancy"]', '["[redacted pattern]"]'),
        (r"42", '{"a": -1.425e3}', '{"a": "[redacted pattern]"}'),
        (r"pin.*", '{"pin": 12}', '{"[redacted pattern]": "[redacted pattern]"}'),
        (r"(a+)+$", "a" * 5000 + "!", "a" * 5000 + "!"),
    ],
    ids=range(7),
)
def test_a_pattern_is_redacted(pattern, text, expected):
    assert Redactor([], [pattern]).text(text)[0] == expected


def test_a_pattern_that_is_too_slow_takes_the_rest_of_its_piece(monkeypatch):
    """Each search for this one reads to the end. The clock stands for that."""
    monkeypatch.setattr("time.thread_time", itertools.count(step=60).__next__)
    redactor = Redactor([], ["a.*b|a"])

    assert redactor.text("x" + " a" * 1000) == ("x [redacted pattern]", 1)
    assert json.loads(redactor.text(json.dumps(["x", "a", 1, "a"]))[0]) == ["x", *["[redacted pattern]"] * 3]
    assert redactor.text("x" * (PIECE - 1) + "a " * (PIECE // 4))[0] == "x" * (PIECE - 1) + "[redacted pattern]"


def test_a_long_match_that_starts_just_before_a_piece_hides_no_other():
    text = " " * (PIECE - 10) + "<" + " " * (PIECE // 2) + "EMP-1>"
    assert "EMP-1" not in Redactor([], [r"<.*>|EMP-\d"]).text(text)[0]


def test_json_stays_json_whatever_a_pattern_matches():
    chance = Random(1)
    leaves = [None, True, -1.5e30, 12, int(CARD), "", 'a"1', "\\", "\\n1", "é\n", "😀", '{"a": 1}', f'": {CARD},']
    patterns = ["a", "n", r"\d", '"', r"\\", "a.*1", ".", "..", "...", "e", r"\W+", "1,", "u", ".+"]

    def value(depth):
        items = [value(depth - 1) if depth and chance.random() < 0.4 else chance.choice(leaves) for _ in range(3)]
        return items if chance.random() < 0.5 else dict(zip(["a", 'b"', "1\\"], items, strict=True))

    for _ in range(500):
        text = json.dumps(value(2), indent=chance.choice([None, 1]), ensure_ascii=chance.random() < 0.5)
        redacted, _ = Redactor(["card"], chance.sample(patterns, chance.randint(0, 2))).text(text)
        assert type(json.loads(redacted)) is type(json.loads(text))
        assert CARD not in redacted


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(", "missing \\)"),
        ("(?=a)", "no lookaround"),
        ("a*", "empty text"),
        ("a" * 2000, "1,024"),
        ("\ud800", "Unicode"),
    ],
    ids=range(5),
)
def test_a_bad_pattern_is_refused_with_its_fault(pattern, message, capfd):
    with pytest.raises(PatternError, match=message):
        check_pattern(pattern)
    assert capfd.readouterr().err == ""


def test_a_marker_is_found_anywhere_in_arguments():
    assert has_marker({"edits": [{"new": "KEY=[redacted secret]\n"}]})
    assert has_marker({"map": {"[redacted email] 2": 1}})
    assert has_marker({"uri": "crm://people/%5Bredacted%20email%5D"})
    assert not has_marker({"text": "[redacted] and [redacted by legal]", "count": 1})


def test_the_libraries_are_imported_only_when_needed():
    program = """
import sys
from routerapp.core.masking.redaction import Redactor
assert "re2" not in sys.modules
Redactor(["card"]).text("+1 415 555 2671")
assert not {"phonenumbers", "stdnum"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)

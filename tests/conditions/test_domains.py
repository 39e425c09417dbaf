import random
from email.utils import formataddr, getaddresses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from routerapp.conditions.domains import domains
from tests.conditions.verdicts import seeded, verdict_of

IN, OUT = "corp.example", "else.example"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("Ann.O'Neil+news@Corp.Example", [IN]),
        ("a@corp.example, b@else.example", [IN, OUT]),
        ("a@corp.example; b@else.example;\n", [IN, OUT]),
        ('"Lee, Ann" <a@corp.example>, Zoë B. (Sales) <b@else.example>', [IN, OUT]),
        ('"a@corp.example" <a@corp.example>', [IN]),
        ("corp.example <b@else.example>", [OUT]),
        ('"ann lee"@corp.example', [IN]),
        ("a@bücher.example", ["xn--bcher-kva.example"]),
        (["a@corp.example", ["b@else.example"], None], [IN, OUT]),
        ({"to": ["a@corp.example"], "cc": "", "bcc": "b@else.example", "subject": "Hello", "draft": True}, [IN, OUT]),
        ([{"@odata.type": "recipient", "emailAddress": {"name": "Bob", "address": "b@else.example"}}], [OUT]),
        ({"a@corp.example": "Ann", "b@else.example": "Bob"}, [IN, OUT]),
        ("", []),
        ([], []),
        (None, []),
    ],
)
def test_every_address_counts(value, expected):
    assert domains(value) == expected


@pytest.mark.parametrize(
    "value",
    [
        *("bob", "a@corp.example, bob", "a@", "@corp.example", "a@[192.0.2.1]", "a@corp.example b@else.example"),
        *('"a@corp.example"@else.example', '"b@else.example"@corp.example', "b@else.example@corp.example"),
        *("b%else.example@corp.example", "else.example!b@corp.example", "<@else.example:a@corp.example>"),
        *('"b@else.example" <a@corp.example>', "b@else.example <a@corp.example>", "a@corp.example(b@else.example)"),
        *("a@corp.example\r\nBcc: b@else.example", "team: a@corp.example;", "=?utf-8?q?b=40else?=@corp.example"),
        "b\uff20else.example <a@corp.example>",
        [7],
        {"id": "contact-7"},
        {"to": "a@corp.example", "bcc": "bob"},
        [{"email": "a@corp.example"}, {"mailbox": "b", "host": OUT}],
    ],
)
def test_what_mail_programs_differ_on_is_not_judged(value):
    assert verdict_of(domains, value) is None


names = st.text("abc .,;:'()", max_size=8)
mailboxes = st.tuples(names, st.sampled_from(["a", "a.b", "a+b"]), st.sampled_from([IN, OUT, "Mail.Corp.Example"]))


@seeded
@given(st.lists(mailboxes, max_size=4), st.sampled_from([",", ", ", "; "]))
def test_what_the_standard_library_writes_is_read(people, separator):
    written = [formataddr((name, f"{local}@{domain}")) for name, local, domain in people]
    expected = list(dict.fromkeys(domain.lower() for _, _, domain in people))
    assert domains(separator.join(written)) == domains(written) == domains({"cc": written}) == expected


def test_the_standard_library_never_finds_another_domain():
    chance = random.Random(1)
    pieces = [f"a@{IN}", f"<a@{IN}>", f"b@{OUT}", f"<b@{OUT}>", "Ann", *'"",;:() \\<>@\n']
    judged = 0
    for _ in range(20_000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        if found := verdict_of(domains, text):
            judged += 1
            addresses = [address for _, address in getaddresses([text.replace(";", ",")]) if "@" in address]
            assert {address.rpartition("@")[2].lower() for address in addresses} <= set(found), text
    assert judged > 500

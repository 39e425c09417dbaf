import base64
import copy
import json

import pytest
from mcp import types

from routerapp.core.masking.redaction import KINDS, Redactor

CARD = "4111111111111111"
MARKER = "[redacted card]"
TOKEN = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.q7Zr2LmX9vTb4KpW8sNd"
PICTURE = f"AAA/{CARD}/AAA"
everything = Redactor(KINDS)

TEXT = {"type": "text", "text": CARD, "annotations": {"audience": ["user"], "priority": 0.5}, "_meta": {"a": CARD}}
RESOURCE = {"uri": f"bank://cards/{CARD}", "mimeType": "text/plain", "text": CARD}
LINK = {"type": "resource_link", "uri": f"bank://cards/{CARD}", "name": CARD, "description": CARD, "size": 12}
FORM = {
    "mode": "form",
    "message": CARD,
    "requestedSchema": {
        "type": "object",
        "properties": {"card": {"type": "string", "title": CARD, "default": CARD, "maxLength": 19}},
        "required": ["card"],
    },
}
# In data, the protocol's names mean nothing.
DATA = {CARD: [int(CARD), float(CARD)], "requestState": CARD, "image": {"type": "image", "data": CARD}}
MESSAGES = [
    (types.CallToolResult, {"content": [TEXT, LINK, {"type": "resource", "resource": RESOURCE}], "isError": True}),
    (types.CallToolResult, {"content": [], "structuredContent": DATA, "_meta": {CARD: DATA}, "extra": DATA, CARD: 1}),
    (types.ReadResourceResult, {"contents": [RESOURCE]}),
    (types.GetPromptResult, {"description": CARD, "messages": [{"role": "user", "content": TEXT}]}),
    (types.CompleteResult, {"completion": {"values": [CARD], "total": 1, "hasMore": False}}),
    (types.ErrorData, {"code": -32000, "message": CARD, "data": DATA}),
    (types.ProgressNotificationParams, {"progressToken": "a", "progress": 1, "total": 2, "message": CARD}),
    (types.LoggingMessageNotificationParams, {"level": "info", "logger": CARD, "data": DATA}),
    (types.ElicitRequestFormParams, FORM),
    (
        types.CreateMessageRequestParams,
        {"messages": [{"role": "user", "content": TEXT}], "systemPrompt": CARD, "maxTokens": 9},
    ),
    (
        types.InputRequiredResult,
        {"resultType": "input_required", "inputRequests": {"a": {"method": "elicitation/create", "params": FORM}}},
    ),
]


def in_data(value, redactor=everything):
    return redactor.message({"structuredContent": value})[0]["structuredContent"]


@pytest.mark.parametrize(("model", "message"), MESSAGES)
def test_a_value_is_taken_from_every_place_and_the_sdk_accepts_the_rest(model, message):
    before = copy.deepcopy(message)
    redacted, count = everything.message(message)
    assert CARD not in json.dumps(redacted)
    assert count == json.dumps(message).count(CARD)
    assert message == before
    model.model_validate(redacted)


@pytest.mark.parametrize(("model", "message"), MESSAGES)
def test_a_pattern_that_matches_everything_leaves_a_valid_message(model, message):
    model.model_validate(Redactor([], [r"\w+"]).message(message)[0])


@pytest.mark.parametrize(
    "message",
    [
        {"resultType": "input_required", "requestState": TOKEN, "nextCursor": TOKEN},
        {"progressToken": int(CARD), "progress": int(CARD), "_meta": {"progressToken": TOKEN}},
        {"content": [{"type": "image", "mimeType": "image/png", "data": PICTURE}]},
        {"contents": [{"uri": "a:b", "mimeType": "image/png", "blob": base64.b64encode(CARD.encode()).decode()}]},
        {"code": -32042, "data": {"elicitations": [{"mode": "url", "url": f"https://a.example/?t={TOKEN}"}]}},
        {"structuredContent": {"id": int(CARD), "order_ids": [CARD], "next_page_token": "q7Zr2LmX9vTb4KpW8sNd"}},
    ],
)
def test_what_the_protocol_or_the_next_call_needs_is_untouched(message):
    redacted, count = everything.message(message)
    assert redacted is message
    assert count == 0


@pytest.mark.parametrize(
    ("mime_type", "encoding"),
    [
        ("text/csv", "utf-8"),
        ("text/csv", "latin-1"),
        ("text/csv", "utf-16"),
        ("a/ld+json; a=b", "utf-8"),
        (None, "utf-8"),
    ],
)
def test_a_blob_of_text_is_redacted(mime_type, encoding):
    padding = "é " * 150_000
    blob = base64.encodebytes(f"{padding}{CARD}".encode(encoding)).decode()
    redacted, _ = everything.message({"contents": [{"uri": "a:b", "mimeType": mime_type, "blob": blob}]})
    assert base64.b64decode(redacted["contents"][0]["blob"], validate=True) == f"{padding}{MARKER}".encode(encoding)


def test_a_name_tells_what_a_value_is():
    row = {"ssn": 536221234, "phone": "020 7946 0958", "password": 'a"b\\c123', "zip": 536221234}
    markers = {"ssn": "[redacted ssn]", "phone": "[redacted phone]", "password": "[redacted secret]"}
    assert in_data(row) == row | markers
    assert in_data([{"name": "DB_PASSWORD", "value": "hunter22"}])[0]["value"] == "[redacted secret]"


def test_names_that_become_the_same_marker_keep_their_values():
    fields = {"a@corp.example": 1, "b@corp.example": 2, "[redacted email] 2": 3}
    assert in_data(fields) == {"[redacted email]": 1, "[redacted email] 3": 2, "[redacted email] 2": 3}


def test_one_value_among_many_is_found():
    rows = [{"note": f"row {number}", "tags": [[number]]} for number in range(10_000)]
    assert in_data([*rows, {"tags": [[f"a\n{CARD}"]]}]) == [*rows, {"tags": [[f"a\n{MARKER}"]]}]


def test_a_pattern_sees_each_value_alone():
    redactor = Redactor([], [r"^\d{3}$"])
    assert in_data(["123", 123, "a 123", True, None], redactor) == [*["[redacted pattern]"] * 2, "a 123", True, None]

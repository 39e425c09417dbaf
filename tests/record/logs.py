"""Writes calls as a worker does, and changes them as someone with only SQL would."""

import json
import time

from django.db import connection

from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.control.records.verifying import verify
from routerapp.core.statuses import CallStatus
from routerapp.store.audit import AuditEntry, commit
from routerapp.store.chain import outbox
from routerapp.store.chain.retention import delete_expired
from routerapp.store.chain.sealing import seal_waiting

DAY = 24 * 60 * 60


def call(ago=0, status="ok", **fields):
    usual = {"tenant_id": 1, "tenant_slug": "acme", "key": "agent", "client": "", "method": "tools/call", "worker": 1}
    usual |= {"server": "files", "tool": "read", "arguments": '{"path": "é"}', "duration_ms": 1.25, "groups": ("a",)}
    entry = AuditEntry(time=time.time() - ago, status=CallStatus(status), **usual | fields)
    commit([entry], [])
    return entry


def end(entry, status="ok"):
    entry.status = CallStatus(status)
    commit([], [entry])


def change(name="files", kind="server", **details):
    record(Actor.cli(), None, "change", kind, name, details)


def seal():
    while seal_waiting():
        pass


def drain():
    lines = []
    while parcel := outbox.take_parcel():
        lines += map(json.loads, parcel.lines)
        outbox.record_delivery(parcel)
    return lines


def expire(days):
    while delete_expired(int(time.time() - days * DAY)):
        pass


def problems(head=None):
    return verify(Actor.cli(), head).problems


def head():
    return verify(Actor.cli()).head


def sql(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values)


def copy_row(model, original, to, **changed):
    """`changed` has SQL expressions."""
    names = [field.column for field in model._meta.concrete_fields if field.column != "id"]
    table, columns = model._meta.db_table, ", ".join(f'"{name}"' for name in names)
    values = ", ".join(changed.get(name, f'"{name}"') for name in names)
    sql(f"INSERT INTO {table} (id, {columns}) SELECT %s, {values} FROM {table} WHERE id = %s", to, original)

"""Fills a tenant's audit log with a month of calls to its echo server, each with arguments of its own.

python -m benchmarks.speed.month SLUG ROWS
"""

import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from routerapp.cli.bootstrap import start_django

_SPAN = timedelta(days=29)
_KEYS = 200


def main(slug: str, count: int) -> None:
    start_django()
    from django.db import connection, transaction

    from tenants.models import Server

    server, start = Server.objects.get(tenant__slug=slug), datetime.now(UTC) - _SPAN

    def rows() -> Iterator[tuple[Any, ...]]:
        for number in range(count):
            time = connection.ops.adapt_datetimefield_value(start + _SPAN * number / count)
            arguments = json.dumps({"text": f"This is call {number}."})
            yield time, server.tenant_id, slug, f"key-{number % _KEYS}", server.pk, arguments

    with transaction.atomic():
        connection.cursor().executemany(
            "INSERT INTO tenants_auditrow"
            " (time, tenant_id, tenant_slug, key, server_id, arguments, server, tool, method, status, client, error)"
            " VALUES (%s, %s, %s, %s, %s, %s, 'echo', 'echo', 'tools/call', 'ok', 'relay 1', '')",
            rows(),
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

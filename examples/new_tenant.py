"""Creates a tenant, a server, a filter and a key, makes MCP calls and finds them in the audit log, all over HTTP.

Usage: TOKEN=... python new_tenant.py GATEWAY_URL COMMAND [ARG...]
"""

import os
import sys
import time

import httpx

gateway, command, *args = sys.argv[1:]


def send(method, url, bearer, body=None):
    response = httpx.request(method, url, json=body, headers={"Authorization": f"Bearer {bearer}"}, timeout=60)
    if response.is_error:
        sys.exit(f"{method} {url}: {response.status_code} {response.text}")
    return response.json()


def api(method, path, body=None):
    return send(method, f"{gateway}/api/v1{path}", os.environ["TOKEN"], body)


tenant = api("POST", "/tenants", {"slug": "research"})
api("POST", "/tenants/research/servers", {"name": "demo", "command": command, "args": args, "host_access": True})
api("PATCH", "/tenants/research/servers/demo", {"disabled_tools": ["save_*"]})
api("POST", "/tenants/research/servers/demo/refresh")
key = api("POST", "/tenants/research/keys", {"name": "agent", "expires_at": "90d"})["key"]

for tool, arguments in [("echo", {"text": "hello"}), ("save_note", {"text": "filtered"})]:
    params = {"name": "invoke_tool", "arguments": {"server": "demo", "tool": tool, "arguments": arguments}}
    reply = send("POST", tenant["endpoint"], key, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    print(f"{tool}: {reply['result']['content'][0]['text'].splitlines()[0]}")

# A row is there before its call starts. Its outcome follows the reply by a moment.
while api("GET", "/tenants/research/audit?status=running")["items"]:
    time.sleep(0.05)
for row in api("GET", "/tenants/research/audit?key=agent")["items"]:
    print(row["key"], f"{row['server']}/{row['tool']}", row["arguments"], row["status"])

"""python -m tests.e2e.people.python_client URL TOOL JSON-ARGUMENTS. Prints the address to open, and then the result."""

import asyncio
import json
import ssl
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def show(address):
    print(address, flush=True)


async def main(url, tool, arguments):
    trusted = ssl.create_default_context()  # it reads SSL_CERT_FILE
    auth = BrowserAuth("Python SDK", open_url=show)
    async with (
        httpx2.AsyncClient(auth=auth, verify=trusted, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        print((await client.call_tool(tool, json.loads(arguments))).content[0].text, flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

"""A configurable MCP server for tests. It uses only the standard library, so it starts quickly.

Start it through tests/servers/launch.py.

Options
    --transport stdio|http|sse      sse is the old HTTP+SSE transport. The HTTP kinds print their URL.
    --era handshake|stateless|both  handshake by default
    --answers json|sse              how Streamable HTTP answers a call that sends nothing before its result
    --port N                        chosen by the system by default
    --name TEXT, --instructions TEXT
    --tools FILE                    list these definitions instead (a JSON array, or {"tools": [...]}). Calling one
                                    returns {"tool": name, "arguments": ...} as JSON text, unless it is built in.
    --conformance                   offer what the official conformance suite calls for, and nothing else
    --apps                          be an MCP App; see apps.py
    --jobs                          run tasks; see jobs.py
    --office                        be the server of office.py that --name names
    --page-size N                   split lists into pages
    --token TEXT                    answer 401 unless the request has this bearer token
    --record FILE                   append each message received, as a JSON line. Over HTTP it has "headers" and the
                                    client's "port". There are also {"method": "started", "pid": N}, one
                                    {"method": "stopped", "id": N} for each call that was cancelled, "GET" and "DELETE".
    --fault NAME[=VALUE]            repeatable; see below

Tools (each returns one text block; structures are JSON text)
    echo(text)  add(a, b)  sleep(seconds, then)  progress(steps=3, delay=0)  log(text, level=info, delay=0)
    elicit(message, mode, delay=0)  sample(prompt)  roots()      return the client's answer, or isError with its refusal
    fail(text)                      an isError result
    error(code, message)            a JSON-RPC error
    result(result)                  exactly this result
    raw(text)                       this text as the whole reply, with the request's id for $ID and that byte for $E9
    big(size)  crash(status=3, stderr)  stderr(text)  count()  pid()  env()  cwd()  argv()  headers()  meta()
    region(region)                  its argument is mirrored in Mcp-Param-Region; returns the headers
    link()                          a resource link to sample://greeting
    add_tool(name, notify=true)     changes the tool list
    touch(uri)                      tells subscribers that the resource changed
    spawn(detach=false)             starts a grandchild that ignores SIGTERM, and returns its pid
    ping()                          pings the client
    forget()                        drops every HTTP session
    http_status(status, body)       runs, then answers with this HTTP status
    hang_up(resumable=false)        closes the HTTP response before the result

Resources: sample://greeting, sample://logo (a blob) and the template sample://notes/{name}.
Prompts: greet(name). Completion offers alice, alan and bob.

Faults
    banner  stderr-flood  slow-start=SECONDS  hang  exit-at-start  ignore-eof (and SIGTERM)  roots-at-start
    discover=exit|ignore|hang  cursor=empty|repeat  no-resources (advertised, but "method not found")
    tools-only  ignore-cancel  get=STATUS  forgotten=STATUS  forgotten-error=MESSAGE  forgotten-text=BODY
    close-streams=LINES (a stream of changes sends these and ends)
    redirect=STATUS (/mcp to /mcp/)  redirect-to=URL  endpoint=URL
"""

import argparse
import json
import os
import signal
import sys
import threading
import time
from functools import partial

from core import Exchange, Peer, Server


def parse_options():
    # Without a width, argparse imports shutil and its compressors.
    parser = argparse.ArgumentParser(formatter_class=partial(argparse.HelpFormatter, width=120))
    parser.add_argument("--transport", choices=["stdio", "http", "sse"], default="stdio")
    parser.add_argument("--era", choices=["handshake", "stateless", "both"], default="handshake")
    parser.add_argument("--answers", choices=["json", "sse"], default="json")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--name", default="sample")
    parser.add_argument("--instructions", default="A sample server for tests.")
    parser.add_argument("--tools")
    parser.add_argument("--conformance", action="store_true")
    parser.add_argument("--apps", action="store_true")
    parser.add_argument("--jobs", action="store_true")
    parser.add_argument("--office", action="store_true")
    parser.add_argument("--page-size", type=int)
    parser.add_argument("--token")
    parser.add_argument("--record")
    parser.add_argument("--fault", action="append", default=[])
    parser.add_argument("rest", nargs="*")
    options = parser.parse_args()
    options.faults = dict(fault.partition("=")[::2] for fault in options.fault)
    return options


def misbehave_at_start(faults):
    if "ignore-eof" in faults:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if "banner" in faults:
        os.write(1, b'Starting up...\n\xff\xfe\x00 not UTF-8\n\n{broken\n[1, 2]\n42\n{"level": "info"}\r\n')
    if "stderr-flood" in faults:
        print("x" * 256 * 1024, end="", file=sys.stderr, flush=True)
    if "exit-at-start" in faults:
        sys.exit(f"Cannot start with the key {os.environ.get('API_KEY')}")
    time.sleep(600 if "hang" in faults else float(faults.get("slow-start", 0)))


def serve_stdio(server):
    lock = threading.Lock()

    def write(text):
        with lock:
            sys.stdout.buffer.write(text.encode(errors="surrogateescape") + b"\n")
            sys.stdout.buffer.flush()

    peer = Peer(write)
    for line in sys.stdin.buffer:
        message = json.loads(line)
        server.record(message)
        server.receive(Exchange(server, peer, message, write), in_thread=True)
    if "ignore-eof" in server.faults:
        time.sleep(600)


def main():
    options = parse_options()
    if options.conformance:
        from conformance import ConformanceServer

        server = ConformanceServer(options)
    elif options.apps:
        from apps import AppServer

        server = AppServer(options)
    elif options.jobs:
        from jobs import JobServer

        server = JobServer(options)
    elif options.office:
        from office import OfficeServer

        server = OfficeServer(options)
    else:
        server = Server(options)
    misbehave_at_start(server.faults)
    if server.options.transport == "stdio":
        serve_stdio(server)
    else:
        from web import serve_http

        serve_http(server)
    os._exit(0)


main()

"""Spans as an OTLP receiver gets them, over HTTP and in protobuf."""

import json
import secrets
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.e2e.records.traced_server import provider_for
from tests.harness.installation import Installation
from tests.harness.waiting import eventually
from tests.servers.launch import http_server, recorded, text_of

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CONTEXT = {"traceparent": f"00-{TRACE}-{PARENT}-01"}


def attributes_of(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = attributes_of(batch.resource)["service.name"]
            self.server.spans += [(service, span) for scope in batch.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()


@pytest.fixture(scope="module")
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.spans = []
        Thread(target=server.serve_forever, args=[0.05]).start()

        def trace(trace_id, count):
            """The trace's spans with their services, in the order in which they began."""

            def found():
                spans = [each for each in server.spans if each[1].trace_id.hex() == trace_id]
                return len(spans) >= count and spans

            return sorted(eventually(found), key=lambda each: each[1].start_time_unix_nano)

        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", trace=trace)
        server.shutdown()


def serve_tracing(installation, url):
    installation.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    return installation.serve()


@pytest.fixture(scope="module")
def traced(tmp_path_factory, collector):
    with Installation(tmp_path_factory.mktemp("traced")) as installation:
        yield serve_tracing(installation, collector.url)


def test_one_trace_spans_client_gateway_and_server_and_is_in_the_audit_row(traced, collector):
    tenant = traced.new_tenant()
    command = [sys.executable, Path(__file__).with_name("traced_server.py")]
    tenant.change("add", "sample", "-e", f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}", "--", *command)
    tracer = provider_for("client", OTLPSpanExporter(f"{collector.url}/v1/traces")).get_tracer("tests")

    with tracer.start_as_current_span("turn") as turn:
        trace_id, span_id = f"{turn.context.trace_id:032x}", f"{turn.context.span_id:016x}"
        meta = {"traceparent": f"00-{trace_id}-{span_id}-01"}
        assert text_of(tenant.client().invoke("shout", {"text": "private-words"}, _meta=meta)) == "PRIVATE-WORDS"

    services, spans = zip(*collector.trace(trace_id, 4), strict=True)
    assert services == ("client", "toolcrib", "toolcrib", "server")
    assert [span.parent_span_id for span in spans[1:]] == [span.span_id for span in spans[:-1]]
    assert [span.name for span in spans[1:3]] == ["tools/call invoke_tool", "tools/call shout"]
    row = tenant.last_call()
    assert row["trace_id"] == trace_id
    expected = {"mcp.method.name": "tools/call", "gen_ai.tool.name": "shout", "toolcrib.audit.id": row["id"]}
    assert attributes_of(spans[2]).items() >= expected.items()
    assert "private-words" not in str(spans[1:3]).lower()


def test_a_trace_in_the_header_reaches_an_http_server_and_a_failure_is_only_named(traced, collector, era, tmp_path):
    tenant, trace_id = traced.new_tenant(), secrets.token_hex(16)
    with http_server("--record", tmp_path / "record") as server:
        tenant.change("add", "sample", server.url)
        client = tenant.client(era)
        invocation = {"server": "sample", "tool": "fail", "arguments": {"text": "private-words"}}
        message = client.message("tools/call", {"name": "invoke_tool", "arguments": invocation})

        assert client.post(message, {"traceparent": f"00-{trace_id}-{PARENT}-01"}).json()["result"]["isError"]

    (_, served), (_, sent) = collector.trace(trace_id, 2)
    [call] = recorded(tmp_path / "record", "tools/call")
    assert served.parent_span_id.hex() == PARENT
    assert call["params"]["_meta"]["traceparent"].startswith(f"00-{trace_id}-{sent.span_id.hex()}-")
    assert call["headers"]["traceparent"] == call["params"]["_meta"]["traceparent"]
    expected = {"error.type": "tool_error", "server.address": "127.0.0.1", "server.port": server.port}
    assert attributes_of(sent).items() >= expected.items()
    assert "rpc.response.status_code" not in attributes_of(sent)
    assert "private-words" not in f"{served}{sent}"
    assert tenant.key not in f"{served}{sent}"


def test_a_json_rpc_error_gives_its_code_to_both_spans(traced, collector):
    tenant, trace_id = traced.new_tenant(), secrets.token_hex(16)
    tenant.add_sample()
    client = tenant.client()
    message = client.message("tools/call", {"name": "invoke_tool", "arguments": {"server": "sample", "tool": "error"}})

    error = client.post(message, {"traceparent": f"00-{trace_id}-{PARENT}-01"}).json()["error"]

    served, sent = (attributes_of(span) for _, span in collector.trace(trace_id, 2))
    assert served["rpc.response.status_code"] == sent["rpc.response.status_code"] == str(error["code"])
    assert (sent["network.transport"], sent.get("server.address")) == ("pipe", None)


def test_a_collector_that_never_answers_holds_up_no_call_and_no_stop(installation):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        installation.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "600"
        tenant = serve_tracing(installation, f"http://127.0.0.1:{silent.getsockname()[1]}").new_tenant()
        tenant.add_sample()
        client = tenant.client()

        with silent.accept()[0]:
            assert [text_of(client.invoke("echo", {"text": "hi"})) for _ in range(20)] == ["hi"] * 20
            assert tenant.gateway.stop() == 0


def test_with_traces_off_the_context_passes_untouched_and_the_row_has_no_trace(tenant):
    tenant.add_sample()

    assert json.loads(text_of(tenant.client().invoke("meta", _meta=CONTEXT))) == CONTEXT
    assert tenant.last_call()["trace_id"] is None

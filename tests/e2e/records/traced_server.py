"""A server on the official SDK, which continues the trace that it finds in `_meta`."""

from mcp.server import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor


def provider_for(service, exporter):
    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


def shout(text: str) -> str:
    return text.upper()


if __name__ == "__main__":
    trace.set_tracer_provider(provider_for("server", OTLPSpanExporter()))
    server = MCPServer("traced")
    server.add_tool(shout)
    server.run()

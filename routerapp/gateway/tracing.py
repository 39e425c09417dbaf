"""OpenTelemetry spans, named as its conventions for MCP lay down. They hold no arguments, results or error texts."""

import logging
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from routerapp import __version__
from routerapp.core.wire import as_text

if TYPE_CHECKING:
    from opentelemetry import trace
    from opentelemetry.context import Context

logger = logging.getLogger(__name__)

Attributes = Mapping[str, str | int | None]

_SWITCHES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER")
_CONTEXT_FIELDS = ("traceparent", "tracestate")
_LONGEST_CONTEXT = 1024
_LAST_EXPORT_SECONDS = 3


class Tracer:
    """Spans are sent by a thread of the SDK's, which drops them while the collector is away."""

    def __init__(self) -> None:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        ours = Resource.create({"service.name": "toolcrib", "service.version": __version__})
        self._provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("toolcrib", __version__)
        self.api, self.propagator = trace, TraceContextTextMapPropagator()

    @classmethod
    def from_environment(cls) -> "Tracer | None":
        is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
        if is_disabled or not any(map(os.environ.get, _SWITCHES)) or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
            return None
        protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        if protocol == "grpc" or os.environ.get("OTEL_TRACES_EXPORTER", "") not in ("", "otlp"):
            logger.warning("No traces are sent: the only exporter is otlp, over http/protobuf.")
            return None
        try:
            return cls()
        except ImportError:
            logger.warning("No traces are sent, because toolcrib was installed without its `otel` extra.")
            return None

    def serve(self, method: str, attributes: Attributes, *carriers: Mapping[str, object]) -> "Span":
        """Continues the trace of the first carrier that has one, and links to those of the others."""
        contexts = (
            self.propagator.extract({name: as_text(each.get(name))[:_LONGEST_CONTEXT] for name in _CONTEXT_FIELDS})
            for each in carriers
        )
        found = [context for context in contexts if context]
        links = [self.api.Link(self.api.get_current_span(context).get_span_context()) for context in found[1:]]
        return self.start(method, self.api.SpanKind.SERVER, found[0] if found else None, attributes, links)

    def start(
        self,
        method: str,
        kind: "trace.SpanKind",
        parent: "Context | None",
        attributes: Attributes,
        links: "list[trace.Link] | None" = None,
    ) -> "Span":
        given = {name: value for name, value in attributes.items() if value not in (None, "")}
        span = self._tracer.start_span(method, parent, kind, {"mcp.method.name": method, **given}, links)
        return Span(self, span, method)

    def close(self) -> None:
        """It blocks, but not for long: a collector that is away must not hold up a stop."""
        sending = threading.Thread(target=self._provider.shutdown, name="last-spans", daemon=True)
        sending.start()
        sending.join(_LAST_EXPORT_SECONDS)


@dataclass(frozen=True)
class Span:
    _tracer: Tracer
    _span: "trace.Span"
    _method: str

    @property
    def trace_id(self) -> str:
        return f"{self._span.get_span_context().trace_id:032x}"

    def context(self) -> dict[str, str]:
        """The fields that continue this span in the next hop's `_meta`."""
        fields: dict[str, str] = {}
        self._tracer.propagator.inject(fields, self._tracer.api.set_span_in_context(self._span))
        return fields

    def child(self, attributes: Attributes, *, is_sent: bool) -> "Span":
        api = self._tracer.api
        kind = api.SpanKind.CLIENT if is_sent else api.SpanKind.INTERNAL
        return self._tracer.start(self._method, kind, api.set_span_in_context(self._span), attributes)

    def name_target(self, name: str) -> None:
        """Give only a name that the catalog has. Any other is the client's own text."""
        if self._method == "tools/call":
            self._span.set_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name})
        elif self._method == "prompts/get":
            self._span.set_attribute("gen_ai.prompt.name", name)
        else:
            return
        self._span.update_name(f"{self._method} {name}")

    def name_peer(self, address: str) -> None:
        """`address` is a server's URL as it is stored, or empty for a command. What a variable holds stays out."""
        self._span.set_attribute("network.transport", "tcp" if address else "pipe")
        with suppress(ValueError):
            url = urlsplit(address)
            if url.hostname and "$" not in url.netloc:
                port = url.port or (443 if url.scheme == "https" else 80)
                self._span.set_attributes({"server.address": url.hostname, "server.port": port})

    def end(self, error_type: str = "", attributes: Attributes | None = None) -> None:
        """For a JSON-RPC error, `error_type` is its code."""
        self._span.set_attributes({name: value for name, value in (attributes or {}).items() if value is not None})
        if error_type:
            self._span.set_attribute("error.type", error_type)
            self._span.set_status(self._tracer.api.StatusCode.ERROR)
        if error_type.removeprefix("-").isdecimal():
            self._span.set_attribute("rpc.response.status_code", error_type)
        self._span.end()

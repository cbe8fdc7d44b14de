"""The life of one model call. An adapter hands over the bodies, and this makes the span."""

from __future__ import annotations

from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from opentelemetry.context import Context
from opentelemetry.trace import SpanKind

from whichspan import attributes as names
from whichspan.guard import contain
from whichspan.models.capture import capture_for
from whichspan.models.content import Content, Sent
from whichspan.models.dialects import Dialect
from whichspan.models.record import CONSTRAINTS, UNFINISHED, Json, Reply, Request, break_off, read_json
from whichspan.tracing.call import Call, Wholes
from whichspan.tracing.failure import is_failure
from whichspan.tracing.runtime import Runtime
from whichspan.values.cut import cut_json
from whichspan.values.snapshot import decode, encode

if TYPE_CHECKING:
    from whichspan.models.reading import Reading
    from whichspan.tracing.pipeline import Pipeline

_PREVIEW_BYTES = 2048


class Route(NamedTuple):
    """What is known of a call before it is sent."""

    dialect: Dialect
    provider: str
    model: str
    server: tuple[str, int]
    streams: bool


class ProviderError(Exception):
    """An error that the provider reported in the body of a successful response."""


class ModelCall(Call):
    reading: Reading | None = None  # a body that is still being read, and whose end will end the call
    shows_usage = True
    _body = _constraints = b""
    _reply: Reply | None = None
    _was_intercepted = False
    _facts: Json | None = None
    _content: Content | None = None

    def __init__(self, runtime: Runtime, route: Route, parent: Context) -> None:
        self.route = route
        self.operation = operation = route.dialect.operation
        self.server = route.server
        self._capture = capture = capture_for(runtime)
        self.name = capture.model_name(route.model)
        self.shows_text = capture.shows_errors
        attributes: Json = {
            names.OPERATION: operation,
            names.PROVIDER: route.provider,
            "server.address": route.server[0],
            "server.port": route.server[1],
            **route.dialect.attributes,
            **capture.attributes,
        }
        if self.name:
            attributes[names.REQUEST_MODEL] = self.name
        if route.streams:
            attributes["gen_ai.request.stream"] = True
        self._started = perf_counter()
        self._start(runtime, f"{operation} {self.name}".rstrip(), attributes, parent)

    def _start(self, runtime: Runtime, span_name: str, attributes: Json, parent: Context) -> None:
        Call.__init__(self, runtime, span_name, attributes, parent, kind=SpanKind.CLIENT)

    def take_request(self, body: bytes) -> None:
        """The JSON that is about to be sent. The SDK has read the app's iterables by now, and we never do."""
        self._body = body
        self.size = len(body)

    def intercept(self) -> Reply | None:
        """The reply to give in place of the provider's, in a replay. Raises whatever the interceptor does."""
        interceptor = self.run.runtime.interceptor
        if interceptor is None or self._was_intercepted:
            return None
        self._was_intercepted = True
        stand_in = interceptor(self)
        return stand_in() if stand_in else None

    @property
    def request(self) -> Request:
        """The request with its real values. Never for export."""
        groups = self._sent().entries(self._capture.history)
        return self._as_request(*([entry.original for entry in entries] for entries in groups))

    @property
    def expects_usage(self) -> bool:
        option = self.route.dialect.stream_usage_option
        return not (self.route.streams and option) or bool(self._sent().at(option))

    def redacted_request(self) -> Request:
        self.run.settle()
        content = Content(self._sent(), [], self._capture.history, self.run)
        return self._as_request(content.system, content.tools, content.messages)

    def _sent(self) -> Sent:
        return Sent(self.route.dialect, self._body or b"{}")

    def _as_request(self, system: list[bytes], tools: list[bytes], messages: list[bytes]) -> Request:
        settings = self._sent().settings().items()
        return Request(
            self.route.provider,
            self.operation,
            self.name,
            {key.removeprefix(names.REQUEST_PREFIX): value for key, value in settings},
            [part for parts in system for part in decode(parts)],
            list(map(decode, messages)),
            [tool for listed in tools for tool in decode(listed)],
        )

    def take_first_chunk(self) -> None:
        self.attributes[names.TIME_TO_FIRST_CHUNK] = perf_counter() - self._started

    def take_response(self, body: bytes | str) -> None:
        try:
            wire = read_json(body)
        except ValueError:  # such as a proxy's page, which the SDK deals with
            return
        if type(wire) is dict:
            self.take_wire_reply(wire)

    def take_wire_reply(self, wire: Json) -> None:
        self._reply = reply = self.route.dialect.reply(wire)
        if not self.run.sampled:  # it will be held, and memory is accounted for
            self.size += len(encode(reply.messages))
        self._capture.history.note_calls(reply.messages)

    @property
    def is_answered(self) -> bool:
        return bool(self._reply and self._reply.finish_reasons)

    def end(self, error: BaseException | None = None) -> None:
        if not self.ended:
            Call.end(self, self._conclude(error))

    def _conclude(self, error: BaseException | None) -> BaseException | None:
        """Put the content in line for redaction, and say what the call ended with."""
        try:
            reply = self._reply
            if reply and reply.error and not (error and is_failure(error)):
                reported = reply.error if type(reply.error) is dict else {"message": reply.error}
                error = ProviderError(reported.get("message"))
                if code := reported.get("code") or reported.get("type"):
                    reply.attributes[names.ERROR_TYPE] = str(code)
            has_failed = error is not None and is_failure(error)
            for message in reply.messages if reply else ():
                if "finish_reason" not in message:
                    break_off(message, "error" if has_failed else UNFINISHED)
            if self.run.pipeline:
                self.run.in_turn(self._redact, self.size)
        except Exception as fault:
            contain(fault, "recording a model call")
        return error

    def _redact(self) -> None:
        try:
            sent, reply, redactor = self._sent(), self._reply or Reply(), self.run.redactor
            if self._capture.reads_messages:
                self._content = Content(sent, reply.messages, self._capture.history, self.run)
            facts = sent.settings() | reply.attributes
            if reply.id:
                facts[names.RESPONSE_ID] = str(reply.id)
            if reply.model:
                facts[names.RESPONSE_MODEL] = str(reply.model)
            if reply.finish_reasons:
                facts[names.FINISH_REASONS] = tuple(map(str, reply.finish_reasons))
            data = encode([None, *facts.values()])
            if redactor.json(data) is not data:
                facts = {key: _each(fact, redactor.text) for key, fact in facts.items()}
            if self._capture.shows_messages and (constraints := sent.constraints()):
                self._constraints = redactor.json(encode(constraints))
            self._facts = facts | reply.usage if self.shows_usage else facts
        except Exception as fault:  # it may run inside another call, when the run catches up
            contain(fault, "recording a model call")
        self._body, self._reply = b"", None

    def describe(self, attributes: Json, wholes: Wholes) -> None:
        capture, content, pipeline = self._capture, self._content, self.run.pipeline
        assert pipeline
        attributes |= self._facts or {}
        if content is None:
            return
        if capture.shows_messages:
            content.record_request(attributes, wholes, self._request_limit(pipeline))
        if constraints := self._constraints:
            if len(constraints) > pipeline.value_limit:
                wholes[CONSTRAINTS], constraints = [constraints], cut_json(constraints, pipeline.value_limit)
            attributes[CONSTRAINTS] = constraints.decode()
        if capture.shows_messages or (capture.shows_answer and self.is_the_run):
            content.record_reply(attributes, wholes, pipeline.value_limit)
        if self.run.redactor.version:
            attributes[names.KEY_FINGERPRINT] = self.run.runtime.key.fingerprint

    def _request_limit(self, pipeline: Pipeline) -> int:
        """The store keeps a resent message once. If nobody else reads the span, it need not repeat them."""
        goes_elsewhere = pipeline.joined or pipeline.destinations.endpoint or self.run.runtime.observers
        return pipeline.value_limit if goes_elsewhere else min(pipeline.value_limit, _PREVIEW_BYTES)


def _each(fact: Any, redact: Any) -> Any:
    if type(fact) is tuple:
        return tuple(map(redact, fact))
    return redact(fact) if type(fact) is str else fact

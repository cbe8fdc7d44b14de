"""Hands batches to an endpoint by OTLP's rules, so that a refused span costs only itself."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opentelemetry import context

from whichspan.errors import InputError
from whichspan.export.endpoint import Endpoint
from whichspan.export.transport import Answer, Transport, Verdict, connect
from whichspan.store.batches import MAX_BATCH_BYTES, Batch, halves, join, rejected_spans

# Finding one bad span among 30,000 takes 15 refusals. A longer run of them means that no span is to blame.
_MAX_REFUSALS_IN_A_ROW = 32
_FORGIVE_AFTER = 60.0
_PAUSES = (0.25, 1.0, 2.0)
_MAX_PAUSE = 30.0


class Delivery(NamedTuple):
    refused: int  # spans, for good
    left: list[Batch]  # to be tried again
    answer: Answer  # the last one that was not a plain success, if there was any


class Courier:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._transport: Transport | None = None
        self._refusals = 0
        self._searched_at = 0.0

    def deliver(self, batch: Batch) -> Delivery:
        todo, refused, worst = [batch], 0, Answer(Verdict.ACCEPTED)
        while todo:
            batch = todo.pop()
            answer = self.send(batch.data)
            if answer.verdict is Verdict.LATER:
                return Delivery(refused, [batch, *reversed(todo)], answer)
            if answer.verdict is Verdict.ACCEPTED:
                self._refusals = 0
                if rejected := min(rejected_spans(answer.body), batch.spans):
                    refused, worst = refused + rejected, answer._replace(reason="a partial success")
            elif parts := self._parts_to_try(batch, answer):
                todo += reversed(parts)
            else:
                refused, worst = refused + batch.spans, answer
        return Delivery(refused, [], worst)

    def send(self, data: bytes) -> Answer:
        token = context.attach(_untraced())
        try:
            self._transport = self._transport or connect(self._endpoint)
            return self._transport.send(data)
        except Exception as error:  # such as a certificate file in mid-renewal: the batch is not to blame
            return Answer(Verdict.LATER, type(error).__name__)
        finally:
            context.detach(token)

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def _parts_to_try(self, batch: Batch, answer: Answer) -> tuple[Batch, ...]:
        if time.monotonic() - self._searched_at > _FORGIVE_AFTER:
            self._refusals = 0
        self._refusals += 1
        if answer.verdict is Verdict.REFUSED or batch.spans < 2 or self._refusals > _MAX_REFUSALS_IN_A_ROW:
            return ()
        self._searched_at = time.monotonic()
        try:
            return halves(batch)
        except ValueError:
            return ()


def _untraced() -> context.Context:
    """Instrumentations of urllib3 and gRPC honour this key, which is shared but not published."""
    return context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True, context.Context())


def packed(batches: Iterable[Batch]) -> Iterator[Batch]:
    """As few batches as fit the size limit."""
    some: list[Batch] = []
    size = 0
    for batch in batches:
        if some and size + len(batch.data) > MAX_BATCH_BYTES:
            yield join(some)
            some, size = [], 0
        some.append(batch)
        size += len(batch.data)
    if some:
        yield join(some)


def send_all(endpoint: Endpoint, batches: Iterable[Batch]) -> int:
    """Deliver now, for the command line. Returns the number of spans; raises if any was not accepted."""
    courier = Courier(endpoint)
    sent = refused = 0
    reason = ""
    try:
        for batch in packed(batches):
            todo, pauses = [batch], iter(_PAUSES)
            while todo:
                batch = todo.pop()
                if len(batch.data) > MAX_BATCH_BYTES and batch.spans > 1:
                    todo += reversed(halves(batch))
                    continue
                lost, left, answer = courier.deliver(batch)
                sent += batch.spans - lost - sum(each.spans for each in left)
                refused, reason = refused + lost, answer.reason or reason
                if left and (pause := next(pauses, None)):
                    time.sleep(min(max(pause, answer.retry_after), _MAX_PAUSE))
                    todo += reversed(left)
                elif left:
                    raise InputError(
                        f"{endpoint.label}: cannot be reached ({reason}), after {sent:,} spans were sent; "
                        "check the address, and that the Collector is running"
                    )
    finally:
        courier.close()
    if refused:
        raise InputError(
            f"{endpoint.label}: refused {refused:,} spans ({reason}) and took {sent:,}; "
            "check that it is an OTLP endpoint, and OTEL_EXPORTER_OTLP_HEADERS"
        )
    return sent


def probe(endpoint: Endpoint) -> str | None:
    """Why the endpoint would not take spans now, found by sending it none. None if it would."""
    courier = Courier(endpoint._replace(timeout=min(endpoint.timeout, 3)))
    try:
        return courier.send(b"").reason or None
    finally:
        courier.close()

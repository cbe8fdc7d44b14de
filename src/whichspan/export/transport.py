"""One attempt to hand a batch over, whatever the protocol."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from whichspan.export.endpoint import GRPC, Endpoint
from whichspan.store.forks import no_fork


class Verdict(Enum):
    ACCEPTED = auto()
    LATER = auto()  # OTLP says to retry
    TOO_LARGE = auto()
    MALFORMED = auto()  # perhaps because of one span
    REFUSED = auto()


class Answer(NamedTuple):
    verdict: Verdict
    reason: str = ""  # fit to log: never the server's words, nor an exception's, which can quote a header
    retry_after: float = 0
    body: bytes = b""


class Transport(Protocol):
    def send(self, data: bytes) -> Answer: ...

    def close(self) -> None: ...


def connect(endpoint: Endpoint) -> Transport:
    with no_fork():
        if endpoint.protocol == GRPC:
            from whichspan.export.over_grpc import GrpcTransport

            return GrpcTransport(endpoint)
        from whichspan.export.over_http import HttpTransport

        return HttpTransport(endpoint)

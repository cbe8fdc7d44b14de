"""Chat transcripts, ``{"messages": [...]}``: each is a run, with a step for every answer and tool call."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from whichspan import attributes as names
from whichspan.runs.inferred import Exchange, exchanges
from whichspan.runs.messages import ROLES, Message, normalise, text_of
from whichspan.runs.span import ERROR, UNTIMED, Span
from whichspan.values.snapshot import encode, encode_sorted

MAX_MESSAGES = 2_000

_MESSAGE_KEYS = ("messages", "traj")  # the second is tau-bench's
_TICK_NS = 1000  # Jaeger keeps microseconds, and the order must survive there


def recognises(document: dict[str, Any]) -> bool:
    return any(isinstance(document.get(key), list) for key in _MESSAGE_KEYS)


class Transcripts:
    """Transcripts have no ids or times. Ids come from the content, and times only keep the order."""

    def __init__(self) -> None:
        self.unknown_roles: set[str] = set()
        self._repeats: Counter[bytes] = Counter()
        self._clock = itertools.count(0, _TICK_NS)

    def start_at(self, time_ns: int) -> None:
        self._clock = itertools.count(time_ns - time_ns % _TICK_NS, _TICK_NS)

    def read(self, document: dict[str, Any]) -> list[Span]:
        written = next(document[key] for key in _MESSAGE_KEYS if isinstance(document.get(key), list))
        if len(written) > MAX_MESSAGES:
            raise ValueError(f"a transcript may have {MAX_MESSAGES:,} messages at most")
        for number, message in enumerate(written):
            if not isinstance(message, dict) or "role" not in message:
                raise ValueError(f"messages[{number}] should be an object with a role")
        messages = normalise(written)
        self.unknown_roles |= {message["role"] for message in messages}.difference(ROLES)
        labels = {key: value for key, value in document.items() if isinstance(value, str | int | float)}
        trace_id = self._trace_id(document)
        numbers = (f"{number:016x}" for number in itertools.count(int(trace_id[:12], 16) << 16 | 1))
        root_id, start_ns = next(numbers), next(self._clock)
        spans = []
        for name, attributes, failed in _calls(messages, written, labels.get("model")):
            span = Span(
                trace_id, next(numbers), root_id, name, next(self._clock), next(self._clock), attributes
            )
            span.status = ERROR if failed else span.status
            spans.append(span)
        run = _run(messages, labels)
        spans.append(
            Span(trace_id, root_id, None, "invoke_workflow transcript", start_ns, next(self._clock), run)
        )
        for span in spans:
            span.resource = {"service.name": str(labels.get("service", "transcripts"))}
        return spans

    def _trace_id(self, document: dict[str, Any]) -> str:
        # Two trials may read the same, and are still two runs.
        content = hashlib.sha256(encode_sorted(document)).digest()
        self._repeats[content] += 1
        return hashlib.sha256(b"%s %d" % (content, self._repeats[content])).hexdigest()[:32]


def _run(messages: list[Message], labels: dict[str, Any]) -> dict[str, Any]:
    attributes: dict[str, Any] = {names.OPERATION: "invoke_workflow", names.WORKFLOW_NAME: "transcript"}
    attributes[UNTIMED] = True
    attributes |= {names.LABEL_PREFIX + key: value for key, value in labels.items()}
    if question := _first_text(iter(messages), "user"):
        attributes[names.INPUT] = encode({"question": question}).decode()
    if answer := _first_text(reversed(messages), "assistant"):
        attributes[names.OUTPUT] = encode(answer).decode()
    if conversation := labels.get("conversation_id", labels.get("conversation")):
        attributes[names.CONVERSATION] = str(conversation)
    return attributes


def _first_text(messages: Iterator[Message], role: str) -> str:
    return next(filter(None, (text_of([message]) for message in messages if message["role"] == role)), "")


def _calls(
    messages: list[Message], written: list[dict[str, Any]], model: Any
) -> Iterator[tuple[str, dict[str, Any], bool]]:
    answered: dict[int, list[Exchange]] = {}
    for exchange in exchanges(messages):
        answered.setdefault(exchange.message, []).append(exchange)
    for number, message in enumerate(messages):
        if message["role"] == "assistant":
            # The history is shared between the steps, not written out for each.
            attributes = {
                names.OPERATION: "chat",
                names.INPUT_MESSAGES: messages[:number],
                names.OUTPUT_MESSAGES: [message],
                **({names.REQUEST_MODEL: str(model)} if model else {}),
                **_usage(written[number].get("usage")),
            }
            yield f"chat {model}" if model else "chat", attributes, False
        for exchange in answered.get(number, ()):
            yield f"execute_tool {exchange.name}", exchange.attributes(), written[number].get("error") is True


def _usage(usage: Any) -> dict[str, Any]:
    keys = {"prompt_tokens": names.INPUT_TOKENS, "completion_tokens": names.OUTPUT_TOKENS}
    return {name: usage[key] for key, name in keys.items() if key in usage} if isinstance(usage, dict) else {}

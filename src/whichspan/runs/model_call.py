"""What a model span says, in the GenAI conventions old and new, OpenInference, OpenLLMetry or Google ADK."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from whichspan import attributes as names
from whichspan.conventions import OPENINFERENCE_KIND, decode_attribute, first_key
from whichspan.runs.messages import Message, Part, normalise, parts_of, text_of, unflatten
from whichspan.runs.span import Event
from whichspan.values.paths import parse_embedded

ADK_REQUEST = "gcp.vertex.agent.llm_request"
ADK_RESPONSE = "gcp.vertex.agent.llm_response"

_OPERATIONS = ("chat", "generate_content", "text_completion", "embeddings", "fetch_response")
_CONTENT_EVENTS = (
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
    "gen_ai.client.inference.operation.details",
)
_CONTENT_KEYS = (
    "gen_ai.prompt",
    "gen_ai.completion",
    names.INPUT_MESSAGES,
    names.OUTPUT_MESSAGES,
    names.SYSTEM_INSTRUCTIONS,
)
_MODEL_KEYS = (names.REQUEST_MODEL, "llm.model_name", "embedding.model_name", names.RESPONSE_MODEL)
_USAGE_KEYS = (
    (names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    (names.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    (
        names.CACHE_READ_TOKENS,
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    (
        names.CACHE_WRITE_TOKENS,
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    (
        names.REASONING_TOKENS,
        "gen_ai.usage.reasoning_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
)


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts; None is unknown, not zero. Cached and reasoning tokens are parts of input and output."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> "Usage":
        """The sum of the counts that are known."""
        usages = list(usages)
        known = ([n for usage in usages if (n := getattr(usage, f.name)) is not None] for f in fields(cls))
        return cls(*(sum(counts) if counts else None for counts in known))


def is_model_span(attributes: Mapping[str, Any]) -> bool:
    if operation := attributes.get(names.OPERATION):
        return operation in _OPERATIONS
    if kind := attributes.get(OPENINFERENCE_KIND):
        return kind in ("LLM", "EMBEDDING")
    return names.REQUEST_MODEL in attributes or "llm.request.type" in attributes


def messages_in_events(events: Iterable[Event]) -> dict[str, Any]:
    """Older conventions put messages in events. This gives them as the attributes that came later."""
    found: dict[str, Any] = {}
    for event in events:
        body = {key: parse_embedded(value) for key, value in event.attributes.items()}
        if event.name in _CONTENT_EVENTS:
            found |= {
                key: value if isinstance(value, list) else [value]
                for key, value in body.items()
                if key in _CONTENT_KEYS
            }
        elif role := re.fullmatch(r"gen_ai\.(\w+)\.message", event.name):
            found.setdefault("gen_ai.prompt", []).append({"role": role[1], **body})
        elif event.name == "gen_ai.choice":
            message = body.get("message")
            message = message if isinstance(message, dict) else {"content": message}
            found.setdefault("gen_ai.completion", []).append({"role": "assistant", **body, **message})
    return found


class ModelCall:
    """``runs.messages`` describes the form of the messages."""

    def __init__(self, attributes: Mapping[str, Any], read: Callable[[str], Any]) -> None:
        self._attributes = attributes
        self._read = read  # an attribute decoded, and whole if it can be

    @property
    def operation(self) -> str:
        return str(self._first(names.OPERATION, "llm.request.type") or "chat")

    @property
    def provider(self) -> str | None:
        return _text(self._first(names.PROVIDER, "gen_ai.system", "llm.provider", "llm.system"))

    @property
    def model(self) -> str | None:
        return _text(self._first(*_MODEL_KEYS))

    @property
    def response_model(self) -> str | None:
        return _text(self._first(names.RESPONSE_MODEL))

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Temperature and the like, by the names that follow ``gen_ai.request.``."""
        found = dict(self._object("llm.invocation_parameters"))
        for key, value in self._attributes.items():
            if key.startswith(names.REQUEST_PREFIX):
                found[key.removeprefix(names.REQUEST_PREFIX)] = value
        found.pop("model", None)
        return found

    @cached_property
    def usage(self) -> Usage:
        return Usage(*(_count(self._first(*keys)) for keys in _USAGE_KEYS))

    @property
    def finish_reasons(self) -> list[str]:
        reasons = decode_attribute(self._first(names.FINISH_REASONS))
        if reasons is None:
            return [
                message["finish_reason"] for message in self.output_messages if "finish_reason" in message
            ]
        return [str(reason) for reason in (reasons if isinstance(reasons, list) else [reasons])]

    @cached_property
    def tools(self) -> list[Any]:
        """The definitions of the tools that were offered."""
        if names.TOOL_DEFINITIONS in self._attributes:
            tools = self._read(names.TOOL_DEFINITIONS)
            return tools if isinstance(tools, list) else []
        return unflatten(self._attributes, "llm.request.functions.")

    @cached_property
    def system(self) -> list[Part]:
        """Instructions that were sent apart from the messages."""
        if names.SYSTEM_INSTRUCTIONS in self._attributes:
            content = self._read(names.SYSTEM_INSTRUCTIONS)
        else:
            config = self._object(ADK_REQUEST).get("config")
            content = config.get("system_instruction") if isinstance(config, dict) else None
        return normalise({"content": content})[0]["parts"]  # type: ignore[no-any-return]

    @cached_property
    def input_messages(self) -> list[Message]:
        recorded = self._messages(names.INPUT_MESSAGES, "gen_ai.prompt", "llm.input_messages")
        return normalise(recorded or self._object(ADK_REQUEST).get("contents"))

    @cached_property
    def output_messages(self) -> list[Message]:
        recorded = self._messages(names.OUTPUT_MESSAGES, "gen_ai.completion", "llm.output_messages")
        return normalise(recorded or self._object(ADK_RESPONSE).get("content"))

    @property
    def text(self) -> str:
        """What the model said."""
        return text_of(self.output_messages)

    @property
    def tool_calls(self) -> list[Part]:
        """The calls that the model asked for."""
        return list(parts_of(self.output_messages, "tool_call"))

    def _first(self, *keys: str) -> Any:
        key = first_key(self._attributes, keys)
        return self._attributes[key] if key else None

    def _object(self, key: str) -> dict[str, Any]:
        value = self._read(key) if key in self._attributes else None
        return value if isinstance(value, dict) else {}

    def _messages(self, current: str, old: str, openinference: str) -> Any:
        if key := first_key(self._attributes, (current, old)):
            return self._read(key)
        return unflatten(self._attributes, f"{old}.") or unflatten(self._attributes, f"{openinference}.")


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _count(value: Any) -> int | None:
    number = decode_attribute(value)
    return int(number) if isinstance(number, int | float) and 0 <= number < 2**63 else None

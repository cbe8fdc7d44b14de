"""LangChain's messages as a trace holds them. They make up the state of most graphs."""

import contextlib
import sys
from typing import Any

# These differ from one run to the next, whatever is said.
_FRESH = ("id", "response_metadata", "usage_metadata")
_KEYS = {"type", "content", "additional_kwargs", "response_metadata"}


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= _KEYS


def without_fresh_parts(value: Any) -> Any:
    if is_message(value):
        content = value["content"]
        return _said(value) | {"content": list(map(_said, content)) if isinstance(content, list) else content}
    if isinstance(value, dict):
        return {key: without_fresh_parts(item) for key, item in value.items()}
    return list(map(without_fresh_parts, value)) if isinstance(value, list) else value


def _said(part: Any) -> Any:
    return {key: item for key, item in part.items() if key not in _FRESH} if isinstance(part, dict) else part


def with_messages(value: Any) -> Any:
    """Plain data with its messages made again, by LangChain itself, if the app has loaded it."""
    library = sys.modules.get("langchain_core.messages")
    if library is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return list(map(with_messages, value))
    if is_message(value):
        with contextlib.suppress(ValueError, TypeError):
            return library.messages_from_dict([{"type": value["type"], "data": value}])[0]
    return {key: with_messages(item) for key, item in value.items()}

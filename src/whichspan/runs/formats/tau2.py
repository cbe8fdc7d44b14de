"""tau2-bench's results: transcripts whose grade and model are kept apart from their messages."""

from collections.abc import Iterator
from typing import Any


def recognises(document: dict[str, Any]) -> bool:
    return isinstance(document.get("simulations"), list)


def transcripts(document: dict[str, Any]) -> Iterator[Any]:
    model = _nested(document, "info", "agent_info", "llm")
    for simulation in document["simulations"]:
        if not (isinstance(simulation, dict) and isinstance(messages := simulation.get("messages"), list)):
            yield simulation
            continue
        # The opening greeting is the benchmark's own: no model was asked, so it has no usage to be missed.
        greeted = messages and _nested(messages[0], "role") == "assistant" and not messages[0].get("usage")
        yield {
            "reward": _nested(simulation, "reward_info", "reward"),
            "model": model,
            **simulation,
            "messages": messages[1:] if greeted else messages,
        }


def _nested(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value

"""Embeddings. Their texts are recorded as messages, and their vectors only by number and length."""

from typing import Any

from whichspan import attributes as names
from whichspan.models import record
from whichspan.models.dialects import Dialect, counts, dig
from whichspan.models.dialects.gemini import Gemini
from whichspan.models.record import Json, Message, Reply
from whichspan.values import markers

_DIMENSIONS = "gen_ai.embeddings.dimension.count"
_VECTORS = "whichspan.embeddings.count"
_BASE64_BITS, _FLOAT_BITS = 6, 32


class OpenAIEmbeddings(Dialect):
    name = operation = "embeddings"
    messages_key = "input"

    def message(self, wire: Any) -> Message:
        # Token numbers are the text in another form, which redaction could not read.
        content = wire if type(wire) is str else markers.opaque("tokens")
        return {"role": "user", "parts": [record.text(content)]}

    def reply(self, wire: Json) -> Reply:
        usage = counts(wire.get("usage"), {names.INPUT_TOKENS: ("prompt_tokens",)})
        return _reply(wire.get("model"), usage, [each["embedding"] for each in wire.get("data") or ()])


class GeminiEmbeddings(Dialect):
    name = operation = "embeddings"
    messages_key = "requests"

    def message(self, wire: Json) -> Message:
        content = wire.get("content", wire)
        return Gemini().message({"parts": [{"text": content}]} if type(content) is str else content)

    def reply(self, wire: Json) -> Reply:
        listed = wire.get("embeddings") or [each["embeddings"] for each in wire.get("predictions") or ()]
        usage = counts(wire.get("usageMetadata"), {names.INPUT_TOKENS: ("promptTokenCount",)})
        if tokens := sum(dig(each, "statistics.token_count") or 0 for each in listed):
            usage[names.INPUT_TOKENS] = int(tokens)
        return _reply(None, usage, [each["values"] for each in listed or [wire["embedding"]]])


class VertexEmbeddings(GeminiEmbeddings):
    messages_key = "instances"


class SingleEmbedding(GeminiEmbeddings):
    messages_key = "content"


def _reply(model: str | None, usage: dict[str, int], vectors: list[Any]) -> Reply:
    attributes = {_VECTORS: len(vectors)}
    for vector in vectors[:1]:
        is_packed = type(vector) is str
        attributes[_DIMENSIONS] = len(vector) * _BASE64_BITS // _FLOAT_BITS if is_packed else len(vector)
    return Reply(model=model, usage=usage, attributes=attributes)

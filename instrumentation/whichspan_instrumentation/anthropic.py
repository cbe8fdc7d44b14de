"""Anthropic's messages, also on Bedrock and Vertex AI."""

from types import ModuleType

from whichspan.models.dialects import Dialect
from whichspan.models.dialects.anthropic_messages import AnthropicMessages
from whichspan.tracing.patches import Patches
from whichspan_instrumentation.stainless import Hooks

_MESSAGES = AnthropicMessages()
_CLOUDS = {"Bedrock": "aws.bedrock", "Vertex": "gcp.vertex_ai"}


def install(sdk: ModuleType, patches: Patches) -> None:
    Hooks(_dialect, _provider).install(sdk, patches)


def _dialect(method: str, path: str) -> Dialect | None:
    return _MESSAGES if method == "post" and path == "/v1/messages" else None


def _provider(client: type, _host: str) -> str:
    classes = " ".join(base.__name__ for base in client.__mro__)
    return next((name for cloud, name in _CLOUDS.items() if cloud in classes), "anthropic")

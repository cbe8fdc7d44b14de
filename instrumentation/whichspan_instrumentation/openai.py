"""OpenAI's chat completions, responses and embeddings, also on Azure and on compatible servers."""

import re
from types import ModuleType

from whichspan.models.dialects import Dialect
from whichspan.models.dialects.embeddings import OpenAIEmbeddings
from whichspan.models.dialects.openai_chat import OpenAIChat
from whichspan.models.dialects.openai_responses import FetchedResponse, OpenAIResponses
from whichspan.tracing.patches import Patches
from whichspan_instrumentation.stainless import Hooks

_POSTS = {
    "/chat/completions": OpenAIChat(),
    "/responses": OpenAIResponses(),
    "/responses/compact": OpenAIResponses(),
    "/embeddings": OpenAIEmbeddings(),
}
_FETCH = FetchedResponse()
_is_one_response = re.compile(r"/responses/[^/]+").fullmatch
# Providers that the conventions have a name for. Any other server goes by the API that it speaks.
_HOSTS = {
    ".azure.com": "azure.ai.openai",
    ".deepseek.com": "deepseek",
    ".groq.com": "groq",
    ".mistral.ai": "mistral_ai",
    ".perplexity.ai": "perplexity",
    ".x.ai": "x_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
}


def install(sdk: ModuleType, patches: Patches) -> None:
    Hooks(_dialect, _provider).install(sdk, patches)


def _dialect(method: str, path: str) -> Dialect | None:
    if method == "post":
        return _POSTS.get(path)
    return _FETCH if method == "get" and _is_one_response(path) else None


def _provider(client: type, host: str) -> str:
    if any(base.__name__ == "BaseAzureClient" for base in client.__mro__):
        return "azure.ai.openai"
    return next((name for ending, name in _HOSTS.items() if host.endswith(ending)), "openai")

"""An agent loop that tau-bench's airline runs can be recorded through, and then replayed on.

The model decides what happens next. The customer is a tool, so that each of their turns is recorded.
Outside `record`, there is no model to reach and every tool fails.
"""

import functools
import json
import os
from collections import deque

import openai

import whichspan
from tests.support import tau

_script = deque()


@functools.cache
def _client(url):
    return openai.OpenAI(base_url=url, api_key="unused", max_retries=0)


def _scripted(function):
    @functools.wraps(function)
    def tool(*args, **kwargs):
        return _script.popleft()

    return whichspan.tool(tool)


@whichspan.tool
def customer(hears):
    return _script.popleft()


TOOLS = {}


@whichspan.run
def airline(ticket: str, policy: str, most_turns: int) -> str | None:
    client = _client(os.environ.get("AIRLINE_MODEL_URL"))
    messages = [{"role": "system", "content": policy}, {"role": "user", "content": customer(None)}]
    answer = None
    for _ in range(most_turns):
        asked = {"model": "gpt-4o", "messages": messages, "extra_headers": {"Recording": ticket}}
        said = client.chat.completions.create(**asked).choices[0].message
        messages.append(said.to_dict())
        answer = said.content or answer
        for call in said.tool_calls or ():
            name = call.function.name
            tool = TOOLS.get(name) or TOOLS.setdefault(name, _scripted(getattr(tau, name)))
            result = tool(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if not said.tool_calls:
            messages.append({"role": "user", "content": customer(said.content)})
    return answer


def record(recordings):
    """Trace them into whatever `whichspan.instrument()` has set up. Returns their final answers."""
    answers = []
    with tau.model_server(recordings) as url:
        os.environ["AIRLINE_MODEL_URL"] = url
        for recording in recordings:
            system, *rest = recording["traj"]
            _script.extend([*(each["content"] for each in rest if each["role"] != "assistant"), ""])
            turns = sum(each["role"] == "assistant" for each in rest)
            answers.append(airline(tau.conversation(recording), system["content"], turns))
            _script.clear()
    return answers

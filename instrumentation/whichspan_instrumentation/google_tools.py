"""Automatic function calling in the Google GenAI SDK: the loop is a run, with the functions as its tools."""

from contextvars import ContextVar
from typing import Any

from google.genai import _extra_utils, chats, models

from whichspan.adapter import Invocation, Patches, Proceed, around, current_invocation, watched

_RUN = "automatic_function_calling"
_asked: ContextVar[list[Any]] = ContextVar("whichspan_function_calls")


def install(_module: Any, patches: Patches) -> None:
    for owner, async_owner, method in (
        (models.Models, models.AsyncModels, "generate_content"),
        (chats.Chat, chats.AsyncChat, "send_message"),
    ):
        patches.wrap(owner, method, around(_ask))
        patches.wrap(owner, f"{method}_stream", around(_stream))
        patches.wrap(async_owner, method, around(_ask_async))
        patches.wrap(async_owner, f"{method}_stream", around(_stream_async))
    patches.wrap(_extra_utils, "get_function_response_parts", around(_answer_calls))
    patches.wrap(_extra_utils, "get_function_response_parts_async", around(_answer_calls_async))
    patches.wrap(_extra_utils, "invoke_function_from_dict_args", around(_invoke))
    patches.wrap(_extra_utils, "invoke_function_from_dict_args_async", around(_invoke_async))


def _loop(
    owner: Any, message: Any = None, config: Any = None, **request: Any
) -> tuple[Invocation, Any] | None:
    """The run and its arguments, if the SDK will call functions itself."""
    config = config or getattr(owner, "_config", None)
    has_functions = any(
        callable(tool) or hasattr(tool, "call_tool") for tool in _setting(config, "tools") or ()
    )
    outer = current_invocation()
    if not has_functions or _setting(_setting(config, _RUN), "disable") or (outer and outer.name == _RUN):
        return None
    prompt = request.get("contents", message)
    return Invocation("agent", _RUN), {
        "message": prompt[-1] if isinstance(prompt, list) and prompt else prompt
    }


def _setting(config: Any, name: str) -> Any:
    return config.get(name) if isinstance(config, dict) else getattr(config, name, None)


def _text(*responses: Any) -> str:
    """``response.text`` logs a warning for other kinds of part."""
    contents = [response.candidates[0].content for response in responses if response.candidates]
    parts = [part for content in contents if content for part in content.parts or ()]
    return "".join(part.text for part in parts if part.text and not part.thought)


def _ask(proceed: Proceed, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (loop := _loop(owner, *args, **kwargs)):
        return proceed()
    run, arguments = loop
    with run:
        return run.run(arguments, proceed, _text)


async def _ask_async(proceed: Proceed, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (loop := _loop(owner, *args, **kwargs)):
        return await proceed()
    run, arguments = loop
    with run:
        return await run.run_async(arguments, proceed, _text)


def _stream(proceed: Proceed, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (loop := _loop(owner, *args, **kwargs)):
        return proceed()
    run, arguments = loop
    chunks = proceed()
    run.start(arguments)
    return run.follow(chunks, lambda seen: _text(*seen))


async def _stream_async(proceed: Proceed, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (loop := _loop(owner, *args, **kwargs)):
        return await proceed()
    run, arguments = loop
    run.start(arguments)
    try:
        with run.resumed():
            return run.follow(await proceed(), lambda seen: _text(*seen))
    except BaseException as error:
        run.end(error)
        raise


def _calls_in(response: Any) -> list[Any]:
    content = response.candidates[0].content if response.candidates else None
    return [part.function_call for part in (content and content.parts) or () if part.function_call]


def _answer_calls(proceed: Proceed, _: None, /, response: Any, *__: Any, **___: Any) -> Any:
    token = _asked.set([call for call in _calls_in(response) if call.args is not None])
    try:
        return proceed()
    finally:
        _asked.reset(token)


async def _answer_calls_async(proceed: Proceed, _: None, /, response: Any, *__: Any, **___: Any) -> Any:
    token = _asked.set(_calls_in(response))
    try:
        return await proceed()
    finally:
        _asked.reset(token)


def _invocation(function: Any) -> Invocation:
    """The SDK makes the calls in the order asked for, and does not pass their ids down."""
    name, asked = function.__name__, _asked.get([])
    place = next((place for place, call in enumerate(asked) if call.name == name), None)
    return Invocation("tool", name, function, call_id=None if place is None else asked.pop(place).id)


def _invoke(proceed: Proceed, _: None, /, args: Any, function_to_invoke: Any) -> Any:
    # The SDK sends the text of any exception to the model as the function's error.
    with _invocation(function_to_invoke):
        return proceed.using(args, watched(function_to_invoke))


async def _invoke_async(proceed: Proceed, _: None, /, args: Any, function_to_invoke: Any) -> Any:
    with _invocation(function_to_invoke):
        return await proceed.using(args, watched(function_to_invoke))

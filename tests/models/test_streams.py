import asyncio
import contextlib
import gc
import importlib
import sys

import pytest
from opentelemetry.trace import StatusCode, get_current_span

import whichspan
from tests.models.support import ANTHROPIC, CHAT, RESPONSES, each, outputs, said, sync_and_async, usage
from tests.support.providers import Provider, Verbatim, render, says
from tests.support.tracing import execute, stored_runs, traced, write
from whichspan import attributes as names


@each(CHAT, RESPONSES, ANTHROPIC)
def test_the_app_gets_the_sdks_own_stream(api):
    with Provider() as provider:
        untraced = api.send(api.client(provider), [api.user("Hello?")], True)
        traced()
        assert type(api.send(api.client(provider), [api.user("Hello?")], True)) is type(untraced)


@each()
def test_the_span_lasts_as_long_as_the_stream_and_is_never_the_readers_parent(api):
    app = traced()
    with Provider(says("One two", trouble="stall")) as provider, whichspan.run("quote"):
        run = get_current_span()
        stream = api.send(api.client(provider), [api.user("Hello?")], True)
        next(stream)
        assert get_current_span() is run
        assert app.spans == []
        stream.close()
        assert len(app.spans) == 1


@each()
@pytest.mark.parametrize("leaving", ["close", "drop"])
def test_a_stream_left_early_ends_once_with_what_had_come(api, leaving):
    app = traced()
    with Provider(says("One two", trouble="stall")) as provider:
        stream = api.send(api.client(provider), [api.user("Hello?")], True)
        for chunk in stream:
            if api.piece_of(chunk) == " two":
                break
        if leaving == "close":
            stream.close()
        del stream
        gc.collect()

    (span,) = app.spans
    assert (said(span), outputs(span)[0]["finish_reason"]) == ("One two", "incomplete")
    assert span.status.status_code is StatusCode.UNSET
    assert span.attributes[names.INTERRUPTED] == "GeneratorExit"
    assert "output_tokens" not in usage(span)


@each(CHAT, RESPONSES, ANTHROPIC)
@sync_and_async
@pytest.mark.parametrize("is_mocked", [True, False], ids=["read by the transport", "in one packet"])
def test_what_arrived_but_was_never_read_is_left_out(api, is_async, is_mocked):
    sdk = importlib.import_module(api.provider)
    httpx = sys.modules[sdk.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]  # or httpx2

    async def read_async(client):
        async with await api.send(client, [], True) as stream:
            async for chunk in stream:
                if api.piece_of(chunk):
                    assert app.spans == []
                    break

    body = b"".join(render(says("One two three"), api.path, {"stream": True}))
    mock = httpx.MockTransport(lambda _: httpx.Response(200, content=body))
    http_client = (httpx.AsyncClient if is_async else httpx.Client)(transport=mock) if is_mocked else None
    app = traced()
    with Provider(Verbatim(200, "text/event-stream", body)) as provider:
        client = api.client(provider, is_async, http_client=http_client)
        if is_async:
            asyncio.run(read_async(client))
        else:
            with api.send(client, [], True) as stream:
                next(filter(api.piece_of, stream))
                assert app.spans == []

    (span,) = app.spans
    assert (said(span), span.attributes[names.INTERRUPTED]) == ("One", "GeneratorExit")


def test_a_last_event_without_its_blank_line_counts_if_the_sdk_reads_it():
    body = b"".join(render(says("Hi."), RESPONSES.path, {"stream": True})).rstrip()
    app = traced()
    with Provider(Verbatim(200, "text/event-stream", body)) as provider:
        *_, last = RESPONSES.send(provider.openai(), [], True)

    assert bool(usage(app.one("m-1"))) == (last.type == "response.completed")


@each()
def test_an_async_stream_that_is_abandoned_ends_with_what_was_read(api):
    async def abandon(client):
        async with client:
            async for chunk in await api.send(client, [api.user("Hello?")], True):
                if api.piece_of(chunk):
                    break

    app = traced()
    with Provider(says("One two", trouble="stall")) as provider:
        asyncio.run(abandon(api.client(provider, True)))
        gc.collect()

    assert said(app.one("m-1")) == "One"


@each()
def test_no_async_generator_is_added_for_a_stopping_loop_to_trip_over(api):
    async def generators_started():
        started = []
        sys.set_asyncgen_hooks(firstiter=lambda generator: started.append(generator.__qualname__))
        async with api.client(provider, True) as client:
            async for _ in await api.send(client, [api.user("Hello?")], True):
                pass
        return set(started)

    with Provider() as provider:
        untraced = asyncio.run(generators_started())
        traced()
        assert asyncio.run(generators_started()) == untraced != set()


@each()
def test_a_cancelled_stream_ends_once_with_what_had_come(api):
    async def read(provider, has_read):
        async for chunk in await api.send(api.client(provider, True), [api.user("Hello?")], True):
            if api.piece_of(chunk) == " two":
                has_read.set()

    async def cancel(provider):
        task = asyncio.create_task(read(provider, has_read := asyncio.Event()))
        await has_read.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    app = traced()
    with Provider(says("One two", trouble="stall")) as provider:
        asyncio.run(cancel(provider))

    (span,) = app.spans
    assert (said(span), span.attributes[names.INTERRUPTED]) == ("One two", "CancelledError")
    assert span.status.status_code is StatusCode.UNSET


@each(CHAT, RESPONSES, ANTHROPIC)
def test_a_stream_that_is_never_read_ends_when_it_is_dropped(api):
    app = traced()
    with Provider() as provider:
        api.send(api.client(provider), [api.user("Hello?")], True)
        gc.collect()

    assert app.one("m-1").attributes[names.INTERRUPTED] == "GeneratorExit"


def test_a_stream_still_open_at_exit_is_stored():
    script = """
        import sys, openai
        client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
        stream = client.chat.completions.create(model="m", messages=[], stream=True)
    """
    write({"app.py": script})
    with Provider() as provider:
        assert execute("whichspan", "run", "app.py", provider.url).returncode == 0

    assert [run.root.kind for run in stored_runs()] == ["model"]


@each()
@sync_and_async
@pytest.mark.parametrize("trouble", ["error", "hangup"])
def test_a_failure_in_mid_stream_is_the_same_for_the_app_and_marks_the_span(api, is_async, trouble):
    def outcome():
        try:
            return api.ask(provider, "Hello?", True, is_async)
        except Exception as error:
            return type(error), str(error)

    with Provider(says("One two", trouble=trouble)) as provider:
        untraced = outcome()
        app = traced()
        assert outcome() == untraced

    (span,) = app.spans
    assert span.status.status_code is StatusCode.ERROR
    assert ("the model is unwell" in span.status.description) == (trouble == "error")
    assert (said(span), outputs(span)[0]["finish_reason"]) == ("One two", "error")


def test_a_stream_without_usage_has_none():
    app = traced()
    with Provider(says("Hello.", usage=False)) as provider:
        CHAT.ask(provider, stream=True)

    assert usage(app.spans[0]) == {}
    assert names.INTERRUPTED not in app.spans[0].attributes


@each(CHAT, RESPONSES, ANTHROPIC)
def test_a_long_stream_is_whole(api):
    text = " ".join(f"word{number}" for number in range(3000))
    body = b"".join(render(says(text), api.path, {"stream": True}))
    app = traced()
    with Provider(Verbatim(200, "text/event-stream", body.replace(b"\n", b"\r\n"))) as provider:
        api.ask(provider, stream=True)

    assert len(body) > 300_000
    assert said(app.spans[0]) == text


def test_comments_and_events_over_several_lines_are_understood():
    body = (
        b': keep-alive\n\ndata:{"choices":\ndata: [{"index":0,"delta":{"content":"Hi \\ud83d"}}]}\n\n'
        b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
    )
    app = traced()
    with Provider(Verbatim(200, "text/event-stream", body)) as provider:
        assert CHAT.ask(provider, stream=True) == "Hi \ud83d"

    assert said(app.spans[0]) == "Hi \\ud83d"


@each()
def test_streams_that_interleave_keep_their_own_runs(api):
    async def run(name, client):
        with whichspan.run(name):
            async with contextlib.aclosing(aiter(await api.send(client, [api.user(name)], True))) as chunks:
                async for _ in chunks:
                    await asyncio.sleep(0)

    async def both(provider):
        client = api.client(provider, True)
        await asyncio.gather(run("first", client), run("second", client))

    app = traced()
    with Provider() as provider:
        asyncio.run(both(provider))

    for name in ("first", "second"):
        (call,) = [span for span in app.named("m-1") if name in span.attributes[names.INPUT_MESSAGES]]
        assert call.parent.span_id == app.one(name).context.span_id

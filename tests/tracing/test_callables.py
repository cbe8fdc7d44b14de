"""A wrapped callable behaves as it did undecorated."""

import asyncio
import contextlib
import copy
import functools
import gc
import inspect
import io
import pickle
import sys
import types
import warnings

import pytest
from fastapi import Depends, FastAPI
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace

import whichspan
from tests.support.tracing import arguments_of, execute, result_of, stored_runs, traced, write
from tests.support.values import any_values
from whichspan.tracing import function_call, runtime
from whichspan.values.snapshot import decode, snapshot


def plain(base: str, /, quote: str = "INR", *, day: int | None = None) -> float:
    """The rate."""
    return 91.8


async def coroutine(base):
    return 91.8


def generator(base):
    yield 91.8


async def async_generator(base):
    yield 91.8


@whichspan.tool
def decorated(base):
    return 91.8


class Desk:
    @whichspan.tool
    def method(self, base):
        return type(self).__name__

    @whichspan.tool
    async def async_method(self, base):
        return type(self).__name__

    @whichspan.tool
    @classmethod
    def class_outside(cls, base):
        return cls.__name__

    @classmethod
    @whichspan.tool
    def class_inside(cls, base):
        return cls.__name__

    @whichspan.tool
    @staticmethod
    def static_outside(base):
        return "Branch"

    @staticmethod
    @whichspan.tool
    def static_inside(base):
        return "Branch"

    @whichspan.tool
    @functools.cache  # noqa: B019 - as applications do
    def cached(self, base):
        return type(self).__name__

    partial = whichspan.tool(functools.partial(lambda name, base: name, "Branch"), name="partial")

    def __call__(self, base):
        return "called"


class Branch(Desk):
    pass


KINDS = (
    inspect.isfunction,
    inspect.iscoroutinefunction,
    inspect.isgeneratorfunction,
    inspect.isasyncgenfunction,
)


@pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])
def test_signature_kind_and_documentation_are_unchanged(function):
    wrapped = whichspan.tool(function)
    assert inspect.signature(wrapped) == inspect.signature(function)
    assert inspect.getfullargspec(wrapped) == inspect.getfullargspec(function)
    assert [is_kind(wrapped) for is_kind in KINDS] == [is_kind(function) for is_kind in KINDS]
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__annotations__"):
        assert getattr(wrapped, name) == getattr(function, name)
    traced()
    with pytest.raises(TypeError, match=rf"{function.__name__}\(\) missing 1 required"):
        wrapped()


@pytest.mark.parametrize(
    "name", ["method", "class_outside", "class_inside", "static_outside", "static_inside", "cached"]
)
def test_methods_of_every_kind_bind_as_before_and_self_is_not_recorded(name):
    app = traced()
    assert getattr(Branch(), name)("EUR") == "Branch"
    assert arguments_of(app.one(name)) == {"base": "EUR"}


def test_unbound_async_partial_and_callable_objects():
    app = traced()
    assert Desk.method(Branch(), "EUR") == Branch.partial("EUR") == "Branch"
    assert inspect.iscoroutinefunction(Branch().async_method)
    assert asyncio.run(Branch().async_method("EUR")) == "Branch"
    assert whichspan.tool(Desk())("EUR") == "called"
    assert asyncio.run(whichspan.tool(functools.partial(coroutine, "EUR"))()) == 91.8
    assert [name.split()[1] for name in app.names] == [
        "method",
        "partial",
        "async_method",
        "Desk",
        "coroutine",
    ]


def test_a_wrapper_can_be_pickled_and_copied():
    bounded = whichspan.tool(plain, contract=whichspan.Contract(max=5))
    assert (
        pickle.loads(pickle.dumps(decorated)) is copy.deepcopy(decorated) is copy.copy(decorated) is decorated
    )
    assert pickle.loads(pickle.dumps(Branch().method))("EUR") == "Branch"
    with pytest.raises(whichspan.ContractViolation):
        pickle.loads(pickle.dumps(bounded))("EUR")


def test_a_decorated_function_serves_as_a_route_and_a_dependency():
    app, api = traced(), FastAPI()

    @whichspan.step
    def session():
        yield "open"

    @api.get("/rate/{base}")
    @whichspan.run
    async def rate(base: str, day: int = 1, state: str = Depends(session)):
        return {"base": base, "day": day, "state": state}

    assert TestClient(api).get("/rate/EUR?day=3").json() == {"base": "EUR", "day": 3, "state": "open"}
    assert arguments_of(app.one("rate"))["day"] == 3


def test_files_and_iterators_are_returned_untouched():
    traced()
    file, numbers = io.StringIO("text"), iter([1])
    assert whichspan.tool(lambda: file)() is file
    assert whichspan.tool(lambda: numbers)() is numbers
    assert (file.read(), list(numbers)) == ("text", [1])


def test_a_generator_keeps_its_whole_protocol():
    app = traced()

    @whichspan.tool
    def accumulate():
        total = 0
        while total < 10:
            try:
                total += yield total
            except KeyError:
                total = -1
        return "full"

    def delegate():
        yield (yield from accumulate())

    stream = delegate()
    assert inspect.isgenerator(accumulate())
    assert [next(stream), stream.send(3), stream.throw(KeyError()), stream.send(20)] == [0, 3, -1, "full"]
    assert result_of(app.spans[-1]) == [0, 3, -1]


def test_an_async_generator_keeps_its_whole_protocol():
    app = traced()

    @whichspan.tool
    async def accumulate():
        total = 0
        while True:
            try:
                total += yield total
            except KeyError:
                total = -1

    async def main():
        async with contextlib.aclosing(accumulate()) as stream:
            assert inspect.isasyncgen(stream)
            return [await anext(stream), await stream.asend(3), await stream.athrow(KeyError())]

    assert asyncio.run(main()) == result_of(app.one("accumulate")) == [0, 3, -1]


@pytest.mark.parametrize(("ending", "seen"), [("close", [1]), ("drop", [1]), ("error", [1]), ("unread", [])])
def test_a_stream_is_ended_once_with_what_was_seen(ending, seen, caplog):
    app = traced()

    @whichspan.tool
    def numbers():
        yield 1
        raise LookupError

    stream = numbers()
    if ending != "unread":
        next(stream)
    if ending == "close":
        stream.close()
    if ending == "error":
        with pytest.raises(LookupError):
            next(stream)
    del stream
    gc.collect()
    assert result_of(app.one("numbers")) == seen
    assert app.one("numbers").status.is_ok == (ending != "error")
    assert caplog.text == ""


def test_no_context_is_held_across_a_yield():
    app = traced()

    @whichspan.step
    def outer():
        with app.tracer.start_as_current_span("own"):
            yield
            decorated("inside")

    for _ in outer():
        assert trace.get_current_span() is trace.INVALID_SPAN
    assert app.one("decorated").parent.span_id == app.one("own").context.span_id


@pytest.mark.parametrize("order", ["inside", "outside"])
def test_a_context_manager_still_enters_and_exits(order):
    app, events = traced(), []

    def opened():
        try:
            yield "handle"
        except KeyError:
            events.append("handled")

    decorators = (whichspan.tool, contextlib.contextmanager)[:: 1 if order == "inside" else -1]
    with decorators[1](decorators[0](opened))() as handle:
        raise KeyError(handle)
    assert (events, app.names) == (["handled"], ["execute_tool opened"])


def test_an_async_function_behind_a_plain_decorator_is_checked_on_its_awaited_result():
    app = traced()
    hidden = functools.wraps(coroutine)(lambda base: coroutine(base))
    assert asyncio.run(whichspan.tool(hidden, contract=whichspan.Contract(min=1))("EUR")) == 91.8
    assert result_of(app.one("coroutine")) == 91.8


def test_a_coroutine_that_is_closed_unstarted_makes_no_warning():
    traced()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        whichspan.tool(coroutine)("EUR").close()
        gc.collect()
    assert caught == []


def test_two_wrappers_of_one_function_make_one_span_and_both_contracts_hold():
    app = traced()
    inner = whichspan.tool(lambda base: 0.0109, name="rate", contract=whichspan.Contract(min=1))
    between = functools.wraps(inner)(lambda base: inner(base))
    with pytest.raises(whichspan.ContractViolation) as raised:
        whichspan.tool(between, name="rate", contract=whichspan.Contract(type="integer"))("EUR")
    assert [violation.rule for violation in raised.value.violations] == ["type", "min"]
    assert app.names == ["execute_tool rate"]


def test_recursion_makes_a_span_for_each_call():
    app = traced()

    @whichspan.tool
    def count_down(number):
        return number and count_down(number - 1)

    count_down(2)
    assert len(app.spans) == 3


def test_a_fault_of_ours_is_contained_and_the_contract_still_holds(monkeypatch, caplog):
    traced()
    monkeypatch.setattr(function_call, "snapshot", lambda *_: {}["tr0ub4dor"])
    with pytest.raises(KeyError):
        decorated("EUR")
    monkeypatch.delenv("WHICHSPAN_STRICT")
    assert [decorated("EUR"), decorated("EUR")] == [91.8, 91.8]
    with pytest.raises(whichspan.ContractViolation):
        whichspan.tool(plain, contract=whichspan.Contract(max=5))("EUR")
    assert caplog.text.count("recording a result") == 1
    assert "tr0ub4dor" not in caplog.text


def test_no_value_changes_a_call():
    app = traced()
    identity = whichspan.tool(lambda value: value)

    @given(any_values)
    def check(value):
        assert identity(value) is value
        assert set(arguments_of(app.spans[-1])) == {"value"}
        app.exporter.clear()

    check()


@st.composite
def calls(draw):
    kinds = sorted(
        draw(st.lists(st.sampled_from([0, 1, 3]), max_size=4)) + list(draw(st.sets(st.sampled_from([2, 4]))))
    )
    first_default = draw(st.integers(0, 5))
    parameters = [
        inspect.Parameter(
            f"p{n}", kind, default=-n if n >= first_default and kind not in (2, 4) else inspect._empty
        )
        for n, kind in enumerate(kinds)
    ]
    keywords = st.dictionaries(st.sampled_from(["p0", "p1", "p2", "p3", "other"]), st.integers(), max_size=2)
    return inspect.Signature(parameters), draw(st.lists(st.integers(), max_size=3)), draw(keywords)


def test_any_signature_accepts_refuses_and_names_as_python_does():
    app = traced({"redact": {"preset": "off"}})

    @given(calls())
    def check(call):
        signature, args, kwargs = call
        function = eval(f"lambda {str(signature)[1:-1]}: dict(locals())")
        try:
            expected = function(*args, **kwargs)
        except TypeError:
            with pytest.raises(TypeError):
                whichspan.tool(function)(*args, **kwargs)
            return
        assert whichspan.tool(function)(*args, **kwargs) == expected
        rest = [name for name, each in signature.parameters.items() if each.kind is each.VAR_KEYWORD]
        extra = expected.pop(rest[0]) if rest else {}
        assert arguments_of(app.spans[-1]) == decode(snapshot(extra | expected))

    check()


@pytest.mark.parametrize("checker", ["mypy", "basedpyright"])
def test_types_survive_the_decorators(checker):
    source = """
        from typing import assert_type
        import whichspan

        @whichspan.tool
        def bare(base: str) -> float: return 1.0

        @whichspan.step(name="x", contract=whichspan.Contract(min=1))
        async def configured(base: str) -> int: return 1

        @whichspan.run(labels={"version": 1})
        def answer(question: str) -> str: return ""

        async def main() -> None:
            assert_type((bare("EUR"), await configured("EUR"), answer("?")), tuple[float, int, str])
            with whichspan.run("quote") as run:
                assert_type(run.trace_id, str | None)
            bare(5)
    """
    write({"typed.py": source, "pyrightconfig.json": '{"typeCheckingMode": "standard"}'})
    options = (
        ["--strict", "--follow-imports=silent"] if checker == "mypy" else ["--pythonpath", sys.executable]
    )
    errors = [line for line in execute(checker, *options, "typed.py").stdout.splitlines() if "error:" in line]
    assert len(errors) == 1, errors
    assert "typed.py:17" in errors[0]


def test_a_generator_based_coroutine_can_still_be_awaited():
    app = traced()

    @whichspan.tool
    @types.coroutine
    def rate():
        yield
        return 91.8

    async def main():
        return await rate()

    assert asyncio.run(main()) == result_of(app.one("rate")) == 91.8


def test_a_plain_functions_first_parameter_may_be_named_cls():
    app = traced()
    whichspan.tool(lambda cls, seat: None, name="book")("economy", "4A")
    assert arguments_of(app.one("book")) == {"cls": "economy", "seat": "4A"}


def test_a_span_that_cannot_be_echoed_is_exported_all_the_same(monkeypatch):
    monkeypatch.delenv("WHICHSPAN_STRICT")
    whichspan.instrument({})
    runtime.current.observers.append(lambda *_: 1 / 0)
    whichspan.tool(lambda: 1, name="rate")()
    assert [run.name for run in stored_runs()] == ["rate"]

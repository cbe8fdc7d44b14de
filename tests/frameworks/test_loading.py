import gc
import logging
import sys
import weakref

import pytest
from langchain_core.tools import tool

import whichspan
from tests.support.tracing import execute, traced, write
from whichspan.adapter import Invocation, Patches, around
from whichspan.tracing import runtime

BOUNDS = {"contract": [{"tool": "fx_rate", "min": 1}]}
LIBRARIES = ("agents", "anthropic", "google.genai", "langchain_core", "langgraph", "mcp", "pydantic_ai")


@tool
def fx_rate(base: str):
    """A rate."""
    return 0.0109


def test_a_library_imported_later_is_adapted_and_no_other_is_imported():
    write(
        {
            "app.py": f"""
                import sys
                import whichspan

                whichspan.instrument({BOUNDS})
                print([name for name in {LIBRARIES} if name in sys.modules])
                from langchain_core.tools import Tool

                call = {{"type": "tool_call", "id": "1", "name": "fx_rate", "args": {{"base": "EUR"}}}}
                print(Tool("fx_rate", lambda base: 0.0109, "A rate.").invoke(call).status)
                print([name for name in {LIBRARIES} if name in sys.modules])
            """
        }
    )
    assert execute("python", "app.py").stdout.splitlines() == ["[]", "error", "['langchain_core']"]


def test_an_apps_own_package_named_agents_is_left_alone():
    write(
        {
            "agents/__init__.py": "",
            "app.py": "import whichspan\nwhichspan.instrument(announce=False)\nimport agents\n",
        }
    )
    done = execute("python", "app.py")
    assert (done.returncode, done.stderr) == (0, "")


def test_an_adapter_can_be_switched_off():
    app = traced(BOUNDS | {"instrument": {"disable": ["langchain"]}})
    assert fx_rate.invoke("EUR") == 0.0109
    assert app.spans == []


def test_a_moved_wrap_point_is_one_warning_and_the_app_runs(monkeypatch, caplog):
    monkeypatch.delattr(sys.modules["langchain_core.tools.base"].BaseTool, "arun")
    with caplog.at_level(logging.WARNING, "whichspan"):
        app = traced(BOUNDS)
    assert fx_rate.invoke("EUR") == 0.0109
    assert app.spans == []
    (warning,) = caplog.messages
    assert "langchain adapter" in warning
    assert "contracts are not being enforced" in warning


class Library:
    def call(self, name, added_in_a_new_version):
        return 0.0109


@pytest.fixture
def outdated_adapter(monkeypatch):
    def advice(proceed, library, name):
        with Invocation("tool", name) as invocation:
            return invocation.run({}, proceed)

    monkeypatch.delenv("WHICHSPAN_STRICT")
    traced(BOUNDS)
    patches = Patches()
    patches.wrap(Library, "call", around(advice))
    yield
    patches.undo()


def test_a_changed_signature_is_one_warning_and_the_call_goes_ahead(outdated_adapter, caplog):
    assert [Library().call("fx_rate", True) for _ in range(2)] == [0.0109] * 2
    (warning,) = caplog.messages
    assert "contracts are not being enforced" in warning


def test_a_fault_after_the_call_loses_no_result_and_repeats_no_call(monkeypatch, caplog):
    monkeypatch.delenv("WHICHSPAN_STRICT")
    made = []
    wrapper = around(lambda proceed, library: proceed().moved_attribute)
    assert wrapper(lambda: made.append(1) or 91.8, None, (), {}) == 91.8
    assert (made, len(caplog.messages)) == ([1], 1)


def test_a_dry_run_never_falls_back_on_the_real_call(outdated_adapter):
    runtime.current.interceptor = lambda call: None
    with pytest.raises(TypeError):
        Library().call("fx_rate", True)


def test_a_tool_made_for_one_request_is_not_kept_alive():
    class Connection:
        pass

    def serve():
        connection = Connection()
        with Invocation("tool", "query", lambda: connection) as invocation:
            invocation.run({}, lambda: 1)
        return weakref.ref(connection)

    whichspan.instrument({}, announce=False)
    connection = serve()
    gc.collect()
    assert connection() is None

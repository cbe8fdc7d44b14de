import pytest

import whichspan as product
from tests.support.tracing import App, execute, stored_runs, write

from .projects import QUOTES, app, edit, whichspan


def run_pytest(*arguments):
    plugin = ["-p", "whichspan.replay.pytest_plugin", "-p", "no:cacheprovider"]
    return execute("pytest", *plugin, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout


def test_a_project_without_whichspan_hardly_notices_it():
    write(
        {
            "test_theirs.py": """
                import sys

                def test_imports():
                    assert not {"opentelemetry", "yaml", "msgspec"} & sys.modules.keys()
                    assert len([name for name in sys.modules if name.startswith("whichspan")]) <= 4
            """,
            "docker-compose.yml": "services:\n  case:\n    assert: 1",
            "data/table.yaml": "case: a\ninput: 1\nexpected: 2",
        }
    )
    assert "1 passed" in run_pytest()
    write({"data/theirs.yaml": "case: a\ninput: 1\nassert: {status: 200}", "golden/theirs.yaml": "case: a"})
    assert "1 test collected" in run_pytest("--collect-only")


def test_cases_are_tests_and_drift_is_shown_although_they_pass():
    app(QUOTES)
    write(
        {
            "golden/a.yaml": "- {case: one, input: 1 USD}\n"
            "- case: two\n  input: 2 USD\n  assert: {must_contain: INR}"
        }
    )
    whichspan("golden", "accept")
    edit("Total:", "Total, roughly:")
    shown = run_pytest("-v", "-m", "golden", "--strict-markers")
    assert "golden/a.yaml::two PASSED" in shown
    assert 'new hedge: "roughly"' in shown
    assert "2 failed" in run_pytest("--golden-strict")


def test_a_broken_case_is_reported_without_a_traceback():
    app(QUOTES)
    write({"golden/a.yaml": "case: a\nasert: {}", "golden/b.yaml": "case: b\ninput: {query: x, question: y}"})
    shown = run_pytest("--continue-on-collection-errors")
    assert "golden/a.yaml: unknown key 'asert'" in shown
    assert "golden/b.yaml: input: answer has no parameter 'query'" in shown
    assert ".py:" not in shown


def test_an_effect_is_held_back_although_another_test_imported_its_module_first():
    write(
        {
            "whichspan.toml": '[instrument]\nruns = ["shop:sell"]\ntools = ["shop:charge"]\n'
            '[effects]\ncharge = "payment"',
            "shop.py": "CHARGED = []\ndef charge():\n    CHARGED.append(1)\n"
            "TOOLS = [charge]\ndef sell():\n    TOOLS[0]()",
            "golden/a.yaml": "case: a\nassert: {step: charge, called: 1}",
            "test_shop.py": "import shop\ndef test_after_the_case():\n    shop.sell()\n"
            "    assert shop.CHARGED == [1]\n    open('made', 'w').close()",
        }
    )
    assert "2 passed" in run_pytest("golden", "test_shop.py")


@product.tool(contract=product.Contract(min=1, on_violation="mark"))
def fx_rate(base):
    return {"USD": 83.2, "EUR": 0.0109}[base]


@product.run
def quote(base, email="jo@example.com"):
    return f"Rate: {fx_rate(base)}"


def test_the_fixture_holds_the_runs_that_a_test_made(whichspan_runs):
    product.instrument()
    quote("USD")
    whichspan_runs.check(must_contain="83.2")
    whichspan_runs.check("fx_rate", min=1, max=500)
    whichspan_runs.assert_no_violations()
    assert whichspan_runs.step("fx_rate").arguments == {"base": "USD"}
    assert whichspan_runs.last.root.arguments["email"].startswith("[email#")

    quote("EUR")
    assert [run.status for run in whichspan_runs] == ["ok", "violation"]
    with pytest.raises(AssertionError, match=r"fx_rate returned 0\.0109"):
        whichspan_runs.assert_no_violations()
    with pytest.raises(AssertionError, match="at least 1"):
        whichspan_runs.check("fx_rate", min=1)
    with pytest.raises(AssertionError, match="called 2 times"):
        whichspan_runs.step("fx_rate")
    assert stored_runs() == []


def test_the_apps_own_spans_beneath_a_run_are_not_exported_and_its_tracing_resumes():
    from whichspan.replay.pytest_runs import recording_runs

    own = App()
    product.instrument({}, tracer_provider=own.provider, announce=False)
    work = product.run(lambda: own.tracer.start_span("query").end(), name="work")
    with recording_runs() as runs:
        work()
    assert (len(runs), own.names) == (1, [])
    work()
    assert own.names == ["query", "invoke_workflow work"]

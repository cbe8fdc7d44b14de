"""``whichspan run`` and ``opentelemetry-instrument``: tracing with no change to the app."""

import signal
import subprocess
import sysconfig

import pytest

from tests.support.tracing import execute, program, stored_runs, write

TOOLS = '''
    """Rates."""
    from __future__ import annotations
    import functools

    REGISTERED = []

    def _register(function):
        REGISTERED.append(function)
        return function

    @_register
    def fx_rate(base):
        return 0.0109

    TOOLS = {"fx_rate": fx_rate}
'''
USES = """
    def _try_each_way():
        for function in (fx_rate, TOOLS["fx_rate"], REGISTERED[0]):
            try:
                print(function("EUR"))
            except Exception as error:
                print(type(error).__name__)

    if __name__ == "__main__":
        _try_each_way()
"""
ROUTES = {
    "script": ["whichspan", "run", "app.py"],
    "python": ["whichspan", "run", "python", "app.py"],
    "module": ["whichspan", "run", "python", "-m", "app"],
    "opentelemetry": ["opentelemetry-instrument", "python", "app.py"],
}
# Under opentelemetry-instrument the distribution's own exporters would otherwise be switched on.
QUIET = {f"OTEL_{each}_EXPORTER": "none" for each in ("TRACES", "METRICS", "LOGS")}
QUIET["PATH"] = sysconfig.get_path("scripts")


def policy(*tools, more=""):
    contract = '[[contract]]\ntool = "fx_rate"\nmin = 1'
    return f"[instrument]\ntools = {list(tools)}\n[export]\nlocal = true\n{contract}\n{more}"


@pytest.mark.parametrize("defined_in", ["the script", "a module"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_contract_holds_however_the_app_reaches_the_function(route, defined_in):
    if defined_in == "the script":
        write({"app.py": TOOLS + USES, "whichspan.toml": policy("app:fx_rate")})
    else:
        imports = "\n    from quotes.tools import REGISTERED, TOOLS, fx_rate\n"
        write(
            {"quotes/tools.py": TOOLS, "app.py": imports + USES, "whichspan.toml": policy("quotes.tools:*")}
        )
    done = execute(*ROUTES[route], **QUIET)
    assert done.stdout.split() == ["ContractViolation"] * 3
    assert len(done.stderr.splitlines()) == 1, done.stderr
    functions = [step.function for run in stored_runs() for step in run.tools]
    assert functions == ["app.fx_rate" if defined_in == "the script" else "quotes.tools.fx_rate"] * 3


def test_a_packages_main_module_is_wrapped():
    write({"quotes/__main__.py": TOOLS + USES, "whichspan.toml": policy("quotes.__main__:fx_rate")})
    assert execute("whichspan", "run", "python", "-m", "quotes").stdout.split() == ["ContractViolation"] * 3


@pytest.mark.parametrize("route", ROUTES)
def test_a_broken_policy_stops_start_up(route):
    write({"app.py": "print('started')", "whichspan.toml": "[redcat]"})
    done = execute(*ROUTES[route], **QUIET)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith("unknown key 'redcat'; did you mean 'redact'?\n")
    assert "Traceback" not in done.stderr


def test_the_script_sees_the_same_world_as_under_python():
    script = '''
        """Doc."""
        import inspect, sys, sibling
        def fx_rate():
            return 5
        print(__name__, __doc__, __file__, __spec__, __package__, sys.argv, sys.path, sys.customised)
        print(inspect.getsource(fx_rate), sorted(globals()), sys.stdin.closed)
        sys.exit(7)
    '''
    write({"bin/app.py": script, "bin/sibling.py": "", "whichspan.toml": policy("app:fx_rate")})
    write({"site/sitecustomize.py": "import sys; sys.customised = True"})
    plain = execute("python", "bin/app.py", "--help", "-x", PYTHONPATH="site")
    traced = execute("whichspan", "run", "bin/app.py", "--help", "-x", PYTHONPATH="site")
    assert (traced.returncode, traced.stdout) == (7, plain.stdout)


def test_a_signal_reaches_the_app_and_ends_it_as_it_would_have():
    write({"app.py": "import time\nprint('ready', flush=True)\ntime.sleep(100)"})
    with subprocess.Popen([program("whichspan"), "run", "app.py"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_a_spawned_worker_wraps_the_scripts_functions_too():
    script = """
        import multiprocessing
        def fx_rate(base):
            return 0.0109
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(fx_rate, ["EUR"])
    """
    write({"app.py": script, "whichspan.toml": policy("app:fx_rate")})
    assert "ContractViolation: fx_rate returned 0.0109" in execute("whichspan", "run", "app.py").stderr


def test_methods_nested_functions_and_assigned_names_can_be_listed():
    script = """
        import functools
        class Writer:
            def summarise(self): return self.title + self._helper()
            @classmethod
            def make(cls): return cls()
            @property
            def title(self): return "Total"
            def _helper(self): return ""
        def answer():
            def inner(): return to_base_two("10")
            return Writer.make().summarise(), inner()
        to_base_two = functools.partial(int, base=2)
        answer()
    """
    listed = """
        [instrument]
        runs = ["app:answer"]
        steps = ["app:Writer.*", "app:answer.inner"]
        tools = ["app:*", "app:to_base_two"]
    """
    write({"app.py": script, "whichspan.toml": listed})
    execute("whichspan", "run", "app.py")
    (run,) = stored_runs()
    assert [(step.kind, step.name) for step in run.steps] == [
        ("run", "answer"),
        ("step", "make"),
        ("step", "summarise"),
        ("step", "inner"),
        ("tool", "to_base_two"),
    ]


def test_a_module_imported_too_early_is_patched_with_a_warning():
    script = "import tools, whichspan\nwhichspan.instrument()\ntools.fx_rate('EUR')"
    write({"tools.py": TOOLS, "app.py": script, "whichspan.toml": policy("tools:*")})
    said = execute("python", "app.py").stderr
    assert "tools was imported before instrument()" in said
    assert "a dict of tools" in said
    assert "ContractViolation" in said


def test_a_script_that_instruments_itself_has_its_later_functions_wrapped():
    script = """
        import sys, whichspan
        whichspan.instrument()
        def fx_rate(base):
            return 0.0109
        TOOLS = {"fx_rate": fx_rate}
        print(sys.gettrace())
        TOOLS["fx_rate"]("EUR")
    """
    write({"app.py": script, "whichspan.toml": policy("app:fx_rate")})
    done = execute("python", "app.py")
    assert done.stdout == "None\n"
    assert "ContractViolation" in done.stderr


def test_whatever_matched_nothing_is_reported():
    more = """
        when = { "arguments.bsae" = "EUR" }
        [[contract]]
        tool = "fx_rat"
        min = 1
        [redact.paths]
        fx_rate = ["result.notes"]
        lookup = ["result"]
    """
    write({"app.py": TOOLS + USES, "whichspan.toml": policy("app:fx_rate", "app:typo", "gone:*", more=more)})
    said = execute("whichspan", "run", "app.py").stderr
    for problem in (
        "'app:typo' matches no function",
        "'gone:*' matches no function",
        "'fx_rat' matches no tool, step or run; did you mean 'fx_rate'?",
        "'arguments.bsae' matches no parameter of fx_rate; did you mean 'base'?",
        "'lookup' matches no tool",
        "'result.notes' matched nothing",
    ):
        assert said.count(problem) == 1, said


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["gone.py"], "no file gone.py"),
        (["gone"], "no command 'gone'"),
        (["python", "-I", "x.py"], "without whichspan"),
    ],
)
def test_a_command_that_cannot_be_traced_is_refused(command, message):
    done = execute("whichspan", "run", *command)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize("variable", ["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"])
def test_a_setting_that_the_sdk_refuses_does_not_leave_the_app_unguarded(variable):
    write({"app.py": "print('started')"})
    done = execute("whichspan", "run", "app.py", **{variable: "many"})
    assert (done.returncode, done.stdout) == (2, "")
    assert variable in done.stderr


def test_a_file_that_is_loaded_by_its_path_is_wrapped():
    script = """
        import importlib.util
        spec = importlib.util.spec_from_file_location("plugin_7", "tools.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.TOOLS["fx_rate"]("EUR")
    """
    write({"tools.py": TOOLS, "app.py": script, "whichspan.toml": policy("tools:fx_rate")})
    assert "ContractViolation" in execute("whichspan", "run", "app.py").stderr


def test_a_file_that_was_run_without_a_loader_is_reported():
    loader = "exec(compile(open('tools.py').read(), 'tools.py', 'exec'))"
    write({"tools.py": TOOLS, "app.py": loader, "whichspan.toml": policy("tools:fx_rate")})
    assert "'tools:fx_rate' was run by exec()" in execute("whichspan", "run", "app.py").stderr


def test_calls_that_are_open_at_sigterm_are_saved():
    script = "import time\ndef fx_rate(base):\n    print(flush=True)\n    time.sleep(100)\nfx_rate('EUR')"
    write({"app.py": script, "whichspan.toml": policy("app:fx_rate")})
    with subprocess.Popen([program("whichspan"), "run", "app.py"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    (run,) = stored_runs()
    assert (process.returncode, run.tools[0].arguments) == (-signal.SIGTERM, {"base": "EUR"})

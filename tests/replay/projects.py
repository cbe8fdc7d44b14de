"""Small projects in the test's folder: record them, edit them, and run the command line on them."""

import contextlib
import importlib
import sys
import textwrap
from pathlib import Path

import whichspan as product
from tests.support import cli
from tests.support.tracing import stored_runs, write

EXAMPLES = Path(__file__).parents[2] / "examples"

QUOTES = """
import whichspan

RATES = {"USD": 83.2, "EUR": 0.0109}

@whichspan.step
def plan(question):
    amount, currency = question.split()
    return int(amount), currency

@whichspan.tool
def fx_rate(base):
    return RATES[base]

@whichspan.tool
def compute_total(amount, rate):
    return round(amount * rate, 2)

@whichspan.run
def answer(question):
    amount, currency = plan(question)
    return f"Total: {compute_total(amount, fx_rate(currency))} INR"
"""


def forget_imports():
    here = str(Path.cwd())
    for name, module in list(sys.modules.items()):
        places = [vars(module).get("__file__") or "", *vars(module).get("__path__", ())] if module else []
        if any(str(place).startswith(here) for place in places):
            del sys.modules[name]


def app(source, **files):
    """``app.py``, and a policy if ``toml`` is given."""
    source = textwrap.dedent(source)
    write({"app.py": source if "import whichspan" in source else "import whichspan\n" + source})
    write({"whichspan.toml": files["toml"]} if "toml" in files else {})


def record(*actions, module="app"):
    """Trace each action, a function of the module, into the store. Returns the newest run's id."""
    forget_imports()
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    product.instrument(announce=False)
    loaded = importlib.import_module(module)
    for action in actions:
        with contextlib.suppress(LookupError, OSError, product.ContractViolation):
            action(loaded)
    newest = stored_runs()[-1].trace_id
    product.uninstrument()
    sys.path.pop(0)
    return newest


def edit(old, new, file="app.py"):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def whichspan(*arguments):
    """The project is imported afresh, as a new process would."""
    forget_imports()
    return cli.whichspan(*arguments)


def replay(*arguments):
    outcome = whichspan("replay", *arguments, "--json")
    assert outcome.stdout, outcome.stderr
    return outcome.json


def golden(case, *arguments):
    """Write one case, and run it."""
    write({"golden/case.yaml": case})
    return whichspan("golden", *arguments)


def failures(case, *arguments):
    outcome = golden(case, "--json", *arguments)
    assert outcome.json, outcome.stderr
    return "\n".join(failure for result in outcome.json for failure in result["failures"])

"""The values that steps have produced, which later ``comes_from`` contracts look back on."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from whichspan.contracts.evaluate import offered_values
from whichspan.contracts.rules import Earlier

if TYPE_CHECKING:
    from whichspan.tracing.function_call import FunctionCall

MAX_IN_A_RUN = 1_000_000
MAX_IN_THE_PROCESS = 100_000


def offer(call: FunctionCall, root: str, value: Any) -> None:
    for source, path in call.plan.offers:
        seen = call.run.earlier.setdefault(source, set())
        if path.root == root and len(seen) < MAX_IN_A_RUN:
            values = offered_values(path, value) or set()
            seen |= values
            latest = call.run.runtime.offered.setdefault(source, OrderedDict())
            for each in values:
                latest[each] = latest.pop(each, None)
            while len(latest) > MAX_IN_THE_PROCESS:
                latest.popitem(last=False)


def offered_to(call: FunctionCall) -> Earlier:
    """A tool that is a run by itself has no earlier steps, so it looks at those of the process."""
    run = call.run
    if call.is_the_run and run.runtime.offered and call.target.kind == "tool":
        return {source: values.keys() for source, values in list(run.runtime.offered.items())} | run.earlier
    return run.earlier

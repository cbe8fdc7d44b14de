"""What the ``whichspan_runs`` fixture gives a test."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, overload

from whichspan.policy import load_policy
from whichspan.replay.assertions import failures
from whichspan.replay.cases import assertion_from
from whichspan.replay.stage import Stage
from whichspan.runs.model import Run, Step
from whichspan.tracing import runtime as process


class Runs(Sequence[Run]):
    """Oldest first. Values are redacted, as on a span."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def __len__(self) -> int:
        return len(self._stage.runs())

    def __iter__(self) -> Iterator[Run]:
        return iter(self._stage.runs())

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> list[Run]: ...
    def __getitem__(self, index: int | slice) -> Run | list[Run]:
        return self._stage.runs()[index]

    def __repr__(self) -> str:
        return repr(list(self))

    @property
    def last(self) -> Run:
        __tracebackhide__ = True
        if not (runs := list(self)):
            raise AssertionError("the test has made no run yet")
        return runs[-1]

    def steps(self, name: str) -> list[Step]:
        """Each call of this tool or step, in all the runs."""
        return [step for run in self for step in run.named(name)]

    def step(self, name: str) -> Step:
        """The one call of this tool or step."""
        __tracebackhide__ = True
        if len(found := self.steps(name)) != 1:
            called = ", ".join(step.name for run in self for step in run.steps) or "none"
            raise AssertionError(f"{name} was called {len(found)} times, not once; the calls were: {called}")
        return found[0]

    def check(self, step: str | None = None, **keys: Any) -> None:
        """Assert on the last run with the keys of a case's ``assert``."""
        __tracebackhide__ = True
        run, assertion = self.last, assertion_from(keys | ({"step": step} if step else {}))
        found = failures([assertion], run.root, run.steps, Step.values)
        if run.root.error and not step and not (assertion.raises or assertion.violates):
            found.append(f"{run.name} raised {run.root.error}")
        if found:
            raise AssertionError("\n".join(found))

    def assert_no_violations(self) -> None:
        __tracebackhide__ = True
        if broken := [violation.message for run in self for _, violation in run.violations]:
            raise AssertionError("\n".join(broken))


@contextlib.contextmanager
def recording_runs() -> Iterator[Runs]:
    """Under the policy that is in force, or else the project's."""
    stage = Stage(load_policy() if process.current is process.IDLE else process.current.policy)
    with stage.set_up():
        yield Runs(stage)

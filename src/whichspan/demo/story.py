"""Plays the twenty quotes under a policy, and reads back what the traces show."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import whichspan
from whichspan.demo import agent
from whichspan.errors import InputError
from whichspan.guard import flag
from whichspan.investigate.find import Hit, find
from whichspan.policy import Policy
from whichspan.policy.schema import PolicyFile
from whichspan.policy.table import read_table
from whichspan.runs.model import Run
from whichspan.runs.query import Query
from whichspan.runs.sources import open_source
from whichspan.store.store import Store

WRONG_RATE = "0.0109"
CONTRACT = {"tool": "fx_rate", "min": 1, "max": 500}

_LABELS = {"demo": "quotes"}


@dataclass
class Act:
    """Runs are known by their numbers, 0 to 19."""

    wrong: dict[int, str] = field(default_factory=dict)  # answers that reached the customer
    stopped: dict[int, str] = field(default_factory=dict)  # what a model would have been told
    traced: dict[int, Run] = field(default_factory=dict)
    hits: list[Hit] = field(default_factory=list)  # of the wrong rate


def demo_policy(project: Policy, tables: dict[str, Any]) -> Policy:
    """The project's own policy says only where the spans go."""
    chosen = read_table({"service": "whichspan-demo", **tables}, PolicyFile, "the options")
    chosen = replace(
        chosen, export=replace(project.export, local=True), store=project.store, jaeger=project.jaeger
    )
    return Policy.located(chosen, file=project.file, folder=project.folder, store_dir=project.store_dir)


def play(policy: Policy) -> Act:
    """These runs replace those of an earlier demo in the store."""
    if off := next(filter(flag, ("WHICHSPAN_DISABLED", "OTEL_SDK_DISABLED")), None):
        raise InputError(f"{off} is set, so there would be no traces to show")
    _forget_earlier_demo(policy)
    act = Act()
    whichspan.instrument(policy, announce=False)
    try:
        for number, question in enumerate(agent.questions()):
            try:
                answer = whichspan.run(labels={**_LABELS, "run": number})(agent.answer)(question)
            except whichspan.ContractViolation as violation:
                act.stopped[number] = str(violation)
            else:
                if answer != agent.right_answer(question):
                    act.wrong[number] = answer
    finally:
        whichspan.uninstrument()
    if Store(policy.store_dir).exists():
        source, query = open_source(None, policy), Query(labels=_LABELS)
        act.traced = dict(sorted((int(run.labels["run"]), run) for run in source.runs(query)))
        act.hits = find(source, WRONG_RATE, query).hits
    return act


def play_aside(policy: Policy) -> Act:
    """The same, but the local store is left as it is. An endpoint still gets the spans."""
    with tempfile.TemporaryDirectory() as folder:
        return play(replace(policy, store_dir=Path(folder)))


def _forget_earlier_demo(policy: Policy) -> None:
    with Store(policy.store_dir) as store:
        if store.exists():
            earlier = {run.trace_id for run in open_source(None, policy).runs(Query(labels=_LABELS))}
            if unwanted := earlier - store.pinned():
                store.purge(unwanted)

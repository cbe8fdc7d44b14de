from pathlib import Path

import pytest
from msgspec.structs import replace

import whichspan
from tests.support import tau
from tests.support.tracing import stored_runs
from whichspan.policy import load_policy
from whichspan.replay.project import Project
from whichspan.replay.rerun import Options, replay_run


@pytest.mark.timeout(900)
def test_all_the_runs_replay_offline_to_the_same_final_answers(data, monkeypatch):
    from . import airline

    monkeypatch.setenv("AIRLINE_MODEL_URL", "")
    recordings = tau.load(data)
    whichspan.instrument(announce=False)
    answers = airline.record(recordings)
    runs = stored_runs()
    whichspan.uninstrument()
    assert answers == [
        next(
            each["content"]
            for each in reversed(recording["traj"])
            if each["role"] == "assistant" and each["content"]
        )
        for recording in recordings
    ]

    project = Project(replace(load_policy(), folder=Path(__file__).parents[2]))
    replays = [replay_run(project, run, Options(is_own_store=True)) for run in runs]
    assert [each.outcome.stops for each in replays if each.outcome.stops] == []
    assert [each.verdict for each in replays] == ["same"] * 200
    assert [each.outcome.step.result for each in replays] == [run.root.result for run in runs]
    answered = [step for each in replays for step in each.outcome.steps if step.kind == "tool"]
    assert sum(step.name != "customer" for step in answered) == 1164

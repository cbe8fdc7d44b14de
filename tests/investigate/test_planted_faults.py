from benchmarks.planted_faults import FAULTS, load, measure


def test_finds_and_catches_faults_planted_in_real_runs_of_other_tasks(data):
    counts = measure(load(data / "tau-bench" / "gpt-4o-airline.json"), seeds=1)
    planted, first, caught = (
        sum(counts[what, fault] for fault in FAULTS) for what in ("faults", "why", "contracts")
    )
    assert planted > 150
    assert first >= 0.9 * planted
    assert caught >= 0.9 * planted
    assert counts["contract alarms"] <= 0.01 * counts["clean calls"]

"""Plants one fault in each of many real runs, and measures `why` and the contracts that `learn` proposes.

    python -m benchmarks.planted_faults [--seeds N] [--misses] [FILE ...]

The files hold chat transcripts with a `task_id`; by default, those under WHICHSPAN_TEST_DATA. Half the tasks
are the good runs, and the others are tested; then the halves change places. A fault is planted in a tool's
answer in the transcript, so the model's later requests carry it too.
"""

import argparse
import copy
import json
import os
import random
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from whichspan.investigate.baseline import Baseline
from whichspan.investigate.check import Trial
from whichspan.investigate.learn import learn
from whichspan.investigate.toml_text import to_toml
from whichspan.investigate.why import explain
from whichspan.policy import load_policy
from whichspan.runs.files import read_files


def is_number(value):
    return type(value) in (int, float) and value != 0


def is_filled(kind):
    return lambda value: type(value) is kind and len(value) > 0


def rename_key(record, chooser):
    old = chooser.choice(list(record))
    new = chooser.choice([f"{old}_v2", old.upper() + "S", f"the{old.title()}"])
    return {new if key == old else key: item for key, item in record.items()}


def drop_key(record, chooser):
    dropped = chooser.choice(list(record))
    return {key: item for key, item in record.items() if key != dropped}


# Where each fault can go, and what it does there.
FAULTS = {
    "inverted": (lambda value: is_number(value) and abs(value) != 1, lambda value, _: round(1 / value, 6)),
    "negated": (is_number, lambda value, _: -value),
    "scaled": (is_number, lambda value, chooser: chooser.choice([value * 1000, value / 1000])),
    "list to text": (is_filled(list), lambda value, _: ", ".join(map(str, value))),
    "list emptied": (is_filled(list), lambda value, _: []),
    "key renamed": (is_filled(dict), rename_key),
    "key dropped": (is_filled(dict), drop_key),
}


def places(holder, key):
    yield holder, key
    value = holder[key]
    if isinstance(value, dict | list):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from places(value, inner)


def tool_messages(transcript):
    return [message for message in transcript["messages"] if message["role"] == "tool"]


def plant(transcript, fault, chooser):
    """A copy with the fault in one tool's answer, and the number of that call; None if it fits nowhere."""
    fits, spoil = FAULTS[fault]
    transcript = copy.deepcopy(transcript)
    candidates = []
    for number, message in enumerate(tool_messages(transcript)):
        try:
            box = [json.loads(message["content"])]
        except (TypeError, ValueError):
            continue
        if found := [(holder, key) for holder, key in places(box, 0) if fits(holder[key])]:
            candidates.append((number, message, box, found))
    if not candidates:
        return None
    number, message, box, found = chooser.choice(candidates)
    holder, key = chooser.choice(found)
    holder[key] = spoil(holder[key], chooser)
    message["content"] = box[0] if isinstance(box[0], str) else json.dumps(box[0])
    return transcript, number


def load(file):
    document = json.loads(Path(file).read_bytes())
    listed = document["simulations"] if isinstance(document, dict) else document
    return [{"task_id": each["task_id"], "messages": each.get("traj") or each["messages"]} for each in listed]


def as_runs(transcripts):
    """Through a file, as a user's would be read; in the order given."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "runs.jsonl")
        file.write_text("".join(json.dumps(transcript) + "\n" for transcript in transcripts))
        return list(read_files(file).runs())[::-1]


def measure(transcripts, seeds, report_miss=lambda *what: None):
    """Counts by (what, fault); what ends in "of" is the number of cases that the other is out of."""
    counts = Counter()
    tasks = list(dict.fromkeys(transcript["task_id"] for transcript in transcripts))
    for seed in range(seeds):
        chooser = random.Random(seed)
        chooser.shuffle(tasks)
        first_half = set(tasks[: len(tasks) // 2])
        for side in (True, False):
            good = [each for each in transcripts if (each["task_id"] in first_half) == side]
            held_out = [each for each in transcripts if (each["task_id"] in first_half) != side]
            _measure_split(as_runs(good), held_out, chooser, counts, report_miss)
    return counts


def _measure_split(good, held_out, chooser, counts, report_miss):
    baseline = Baseline(good, trusted=True)
    trial = Trial(load_policy(tomllib.loads(to_toml(learn(good).proposals))))

    def broken(run):
        return {verdict.step: verdict for verdict in trial.check(run) if not verdict.unknown}

    clean = as_runs(held_out)
    alarms = [broken(run) for run in clean]
    for number, (run, alarmed) in enumerate(zip(clean, alarms, strict=True)):
        counts["clean calls"] += len(run.tools)
        counts["contract alarms"] += len(alarmed)
        for verdict in alarmed.values():
            report_miss("contract alarm", verdict.message)
        if run.status != "ok":  # a tool reported an error, which `why` rightly names
            continue
        counts["healthy runs"] += 1
        # Without --baseline, the other runs are simply those that lie beside it.
        beside = Baseline(clean[:number] + clean[number + 1 :]) if number % 4 == 0 else None
        for name, others in (("why alarms", baseline), ("why alarms beside", beside)):
            if others:
                counts[f"{name} of"] += 1
                if suspects := explain(run, others).suspects:
                    counts[name] += 1
                    report_miss(name, suspects[0].reason)

    for transcript, run_before, alarmed in zip(held_out, clean, alarms, strict=True):
        options = (plant(transcript, fault, chooser) for fault in FAULTS)
        possible = [(fault, *planted) for fault, planted in zip(FAULTS, options, strict=True) if planted]
        if not possible:
            continue
        fault, spoiled, number = chooser.choice(possible)
        [run] = as_runs([spoiled])
        culprit, suspects = run.tools[number], explain(run, baseline).suspects
        # A contract that the clean call broke as well has caught nothing.
        outcomes = {
            "why": bool(suspects) and suspects[0].step is culprit,
            "contracts": culprit in broken(run) and run_before.tools[number] not in alarmed,
        }
        counts["faults", fault] += 1
        for name, caught in outcomes.items():
            counts[name, fault] += caught
            if not caught:
                instead = suspects[0].reason if suspects and name == "why" else ""
                report_miss(f"{name} missed", fault, run_before.tools[number], culprit, instead)


def share(part, whole):
    return f"{part / whole:6.1%} ({part}/{whole})" if whole else "     -"


def print_counts(name, counts):
    print(f"\n{name}\n  {'fault':14}{'why puts it first':22}contracts catch it")
    rows = {fault: [counts[what, fault] for what in ("why", "contracts", "faults")] for fault in FAULTS}
    for fault, (first, caught, planted) in (
        rows | {"all": map(sum, zip(*rows.values(), strict=True))}
    ).items():
        print(f"  {fault:14}{share(first, planted):22}{share(caught, planted)}")
    print("  clean calls that break a contract:  ", share(counts["contract alarms"], counts["clean calls"]))
    for key, label in (("why alarms", "with --baseline:"), ("why alarms beside", "without:")):
        print(f"  healthy runs accused, {label:17}", share(counts[key], counts[f"{key} of"]))


def print_miss(what, *details):
    from whichspan.investigate.differences import differences, spell

    if len(details) > 1:
        fault, before, after, instead = details
        path, old, new, _ = next(differences(before.result, after.result))
        details = (fault, after.name, path, spell(old, 30), "->", spell(new, 30), instead)
    print(f"{what}:", *details)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="how many random splits")
    parser.add_argument("--misses", action="store_true", help="print each miss and false alarm")
    options = parser.parse_args()
    sets = {file.name: [file] for file in options.files}
    if not sets:
        if not (folder := os.environ.get("WHICHSPAN_TEST_DATA")):
            print("Skipped: WHICHSPAN_TEST_DATA is not set.")
            return
        second = sorted(Path(folder, "tau2-bench").glob("airline_*.json"))
        sets = {"tau-bench": [Path(folder, "tau-bench", "gpt-4o-airline.json")], "tau2-bench": second}
        sets |= {f"tau2-bench, {file.stem} alone": [file] for file in second}
    for name, files in sets.items():
        transcripts = [transcript for file in files for transcript in load(file)]
        counts = measure(transcripts, options.seeds, *[print_miss] * options.misses)
        print_counts(f"{name}: {len(transcripts)} runs", counts)


if __name__ == "__main__":
    main()

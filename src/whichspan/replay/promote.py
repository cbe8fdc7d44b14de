"""Writes a case from a recorded run: one that fails as the run did, until its cause is fixed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from whichspan.errors import InputError
from whichspan.investigate.why import Suspect
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.replay.cases import FORMAT, file_name
from whichspan.replay.inputs import LOST, decode_exactly, exact_value, list_placeholders, placeholders
from whichspan.replay.project import Project
from whichspan.replay.recognise import FOLDER
from whichspan.replay.recording import Recorded, Recording
from whichspan.replay.rerun import entry_of
from whichspan.replay.yaml_files import scalar, settled, to_yaml
from whichspan.runs.messages import text_of
from whichspan.runs.model import Run, Step
from whichspan.values import markers
from whichspan.values.paths import EVERY, MISSING, Special, extend_path, parse_path
from whichspan.values.snapshot import encode

_LARGEST_ASSERTED_BYTES = 4000
_COMMENTS = {
    "incident": "For readers. Write the diagnosis in once you know it.",
    "assert": "A broken contract or an exception fails the case too.",
    "live": "Tools that run on today's code. The others are answered from `recorded`.",
    "live_models": "With true, the model answers afresh, as a fix to a prompt needs.",
    "side_effects": "With true, the effect really happens.",
}


@dataclass(frozen=True)
class Fault:
    """What is known to be wrong with the run."""

    step: Step | None = None
    path: str = "result"
    symptom: str | None = None
    expected: str | None = None  # the right value at that path, as typed

    @classmethod
    def of(
        cls, suspects: Sequence[Suspect], step: Step | None, symptom: str | None, expected: str | None
    ) -> "Fault":
        """``step`` is the user's word, which outranks the suspects."""
        first = next((each for each in suspects if step in (None, each.step) and each.kind != "answer"), None)
        if first is None:
            return cls(step, "result", symptom, expected)
        return cls(
            first.step,
            first.path if re.match("result|arguments", first.path) else "result",
            symptom or first.reason,
            expected,
        )


@dataclass
class Draft:
    name: str
    keys: dict[str, Any]
    notes: list[str] = field(default_factory=list)  # what the user has to know or do
    wanted: list[str] = field(default_factory=list)  # placeholders that a live tool would get

    def text(self) -> str:
        blocks = []
        for key, value in self.keys.items():
            gap = "\n" if key in (*_COMMENTS, "recorded", "input", "turns") else ""
            blocks.append(gap + (f"# {_COMMENTS[key]}\n" if key in _COMMENTS else "") + to_yaml({key: value}))
        if self.wanted:
            blocks.append("\n# A live tool never gets a placeholder. Give each a test value:\n# supply:\n")
            blocks += [f'#   "{marker}": ...\n' for marker in self.wanted]
        return "".join(blocks)

    def write(self, project: Project, file: Path | None = None, *, replace: bool = False) -> Path:
        file = file or project.folder / FOLDER
        file = file if file.suffix and not file.is_dir() else file / f"{file_name(self.name)}.yaml"
        if file.exists() and not replace:
            raise InputError(f"{file} is there already; choose another --name, or pass --force to replace it")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self.text(), "utf-8", newline="\n")
        return file


def draft_case(
    project: Project,
    runs: Sequence[Run],
    fault: Fault | None,
    *,
    name: str | None = None,
    is_own_store: bool = False,
) -> Draft:
    """``runs`` are the turns of a conversation, or just one. With no ``fault`` the case holds the run to its answer."""
    run = runs[-1]
    entries = [_entry(each, fault.step if fault and each is run else None) for each in runs]
    entry = entries[-1]
    marked = project.for_step(entry.name, entry.function, is_own_store=is_own_store)
    calls = [call for each in entries for call in Recording.beneath(each, {}, has_our_key=False).calls]
    hide = _Hider(project, calls)
    name = hide.text(name or f"{entry.name}-{run.trace_id.lstrip('0')[:8]}")
    if not file_name(name):
        raise InputError(f"{name!r} cannot name a case; put a letter or digit in it")
    draft = Draft(name, {"whichspan": FORMAT, "case": name, "run": marked.reference})
    culprit = fault.step if fault and fault.step and fault.step.kind != "run" else None
    if fault:
        draft.keys["incident"] = _incident(run, entry, fault, hide)
    inputs = [_input(each, hide, draft) for each in entries]
    draft.keys |= {"input": inputs[0]} if len(runs) == 1 else {"turns": [{"input": each} for each in inputs]}
    draft.keys["assert"] = _assertions(entry, fault, culprit, calls, hide, draft)

    tools = [call for call in calls if call.step and call.kind == "tool" and not call.step.effect]
    if culprit:
        is_its_work = fault and not fault.path.startswith("arguments")
        tools = [
            call
            for call in tools
            if call.step in culprit.ancestors() or (is_its_work and call.step is culprit)
        ]
    live = list(dict.fromkeys(call.name for call in tools)) if fault else []
    if fault and not culprit:
        draft.notes.append(
            "No step stands out, so the answer is taken to be wrong, and every tool is live. --step narrows that; --good keeps a good run as it is."
        )
    if live:
        draft.keys["live"] = [hide.text(each) for each in live]
    if any(call.kind == "model" for call in calls):
        draft.keys["live_models"] = False
    if effects := {hide.text(call.step.effect): False for call in calls if call.step and call.step.effect}:
        draft.keys["side_effects"] = effects
    if recorded := list(filter(None, (_recorded(call, entries, live, hide, draft) for call in calls))):
        draft.keys["recorded"] = recorded
    given = (hide.value(call.step, "arguments") for call in calls if call.step and call.name in live)
    draft.wanted = list(
        dict.fromkeys(marker for each in given for _, marker in placeholders(each, "", markers.HIDDEN))
    )
    if draft.wanted:
        draft.notes.append(
            "A live tool's input was redacted. Give it test values under `supply`, at the end of the file."
        )
    return draft


class _Hider:
    """A trace from elsewhere may never have been redacted, and the policy may have grown since."""

    def __init__(self, project: Project, calls: list[Recorded]) -> None:
        policy = project.policy
        self._redactor = Redactor(
            policy.redact, HashKey.load(policy.store_dir, create=False) or HashKey.ephemeral()
        )
        self._run = self._redactor.for_run(1)
        self.text = self._run.text
        for call in calls:  # first learn it all, so that what is hidden late is hidden early too
            for root in call.step.values() if call.step else ():
                self.value(call.step, root)  # type: ignore[arg-type]

    def value(self, step: Step, root: str) -> Any:
        value = exact_value(step, root)
        if value is MISSING:
            return value
        known_as = (step.name, ".".join((step.function or "").split(".")[-2:]))
        return decode_exactly(self._run.json(encode(value), root, self._redactor.paths_for(*known_as)))


def _entry(run: Run, culprit: Step | None) -> Step:
    """Where the run as a whole has no function, the outermost one around the fault will do."""
    around = [step for step in (culprit, *culprit.ancestors()) if step.function] if culprit else []
    if entry := entry_of(run) or (around[-1] if around else None):
        return entry
    raise InputError(
        f"{run.name} is a `with` block, a request or a framework's own run, so a case has no function to call; "
        "decorate the function that holds it with @whichspan.run, or name one of its steps with --step"
    )


def _input(entry: Step, hide: _Hider, draft: Draft) -> Any:
    arguments = hide.value(entry, "arguments")
    if arguments is MISSING:
        draft.notes.append("The run's input was not recorded. Write it in under `input`.")
        return {}
    if lost := list(placeholders(arguments, "input", LOST)):
        draft.notes.append(f"The input is not all there: {list_placeholders(lost)}. Write it in.")
    return arguments


def _incident(run: Run, entry: Step, fault: Fault, hide: _Hider) -> dict[str, Any]:
    incident: dict[str, Any] = {"trace": run.trace_id, "date": run.started.date().isoformat()}
    incident["symptom"] = hide.text(
        fault.symptom or (str(entry.error) if entry.error else "The answer was wrong.")
    )
    if entry.result is not MISSING:
        incident["answer"] = hide.value(entry, "result")
    if step := fault.step:
        incident |= {"step": hide.text(step.name), "path": hide.text(fault.path)}
        if (value := _at(step, fault.path, hide)) is not MISSING:
            incident["bad_value"] = value
    if rules := list(dict.fromkeys(hide.text(each.rule) for _, each in run.violations)):
        incident["contracts_broken"] = rules
    return incident | {"diagnosis": ""}


def _at(step: Step, path: str, hide: _Hider) -> Any:
    parsed = parse_path(path)
    found = [value for _, value in parsed.find(hide.value(step, parsed.root), recorded=True)]
    return (
        MISSING
        if not found or any(isinstance(value, Special) for value in found)
        else found
        if EVERY in parsed.parts
        else found[0]
    )


def _assertions(
    entry: Step, fault: Fault | None, culprit: Step | None, calls: list[Recorded], hide: _Hider, draft: Draft
) -> list[dict[str, Any]]:
    answer = hide.value(entry, "result")
    is_whole = answer is not MISSING and not entry.streamed and not markers.holds_marker(answer, LOST)
    if fault is None:
        if entry.error:
            return [{"raises": entry.error.type.rpartition(".")[2]}]
        return (
            [{"equals": answer}]
            if is_whole and not markers.holds_marker(answer, markers.MASK)
            else [{"raises": False}]
        )
    found = [_on_the_culprit(culprit, fault, calls, hide, draft)] if culprit else []
    if not culprit and fault.expected is not None:
        found.append({"equals": _typed(fault.expected, answer)})
    models = [call.step for call in calls if call.kind == "model" and call.step]
    if (
        culprit
        and (culprit.kind == "model" or fault.path.startswith("arguments"))
        and any(m.start_ns <= culprit.start_ns for m in models)
    ):
        draft.notes.append(
            "The bad value may be the model's. If the fix is to a prompt, set live_models: true."
        )
    # A recorded model would repeat the wrong answer, and a fault that was caught need not have spoilt it.
    is_stale = culprit and any(model.end_ns > culprit.start_ns for model in models)
    if is_whole and not is_stale and culprit is not entry and not (culprit and culprit.status != "ok"):
        found.append({"not_equals": answer})
    if models and not culprit:
        draft.notes.append(
            "The model is answered from the recording. If the fix is to a prompt, set live_models: true."
        )
    return found or [{"raises": False}]


def _on_the_culprit(
    step: Step, fault: Fault, calls: list[Recorded], hide: _Hider, draft: Draft
) -> dict[str, Any]:
    assertion: dict[str, Any] = {"step": hide.text(step.name)}
    path, root = fault.path, parse_path(fault.path).root
    arguments = hide.value(step, "arguments")
    if root == "result" and isinstance(arguments, dict) and sum(call.name == step.name for call in calls) > 1:
        plain = {
            name: value
            for name, value in arguments.items()
            if isinstance(value, str | int | Decimal) and len(str(value)) < 100
        }
        assertion |= (
            {"when": {extend_path("arguments", name): value for name, value in plain.items()}}
            if plain
            else {}
        )
    if fault.expected is not None:
        return (
            assertion
            | ({} if path == "result" else {"path": path})
            | {"equals": _typed(fault.expected, _at(step, path, hide))}
        )
    if step.result is MISSING and root == "result":
        return assertion | {"raises": False}
    # A contract may be about several parts at once. Whichever is put right, the whole will differ.
    if step.violations or EVERY in parse_path(path).parts or _at(step, path, hide) is MISSING:
        path = root
    value = _at(step, path, hide)
    if (
        markers.holds_marker(value)
        or value is MISSING
        or (step.violations and len(encode(value)) > _LARGEST_ASSERTED_BYTES)
    ):
        if not step.violations:
            draft.notes.append(
                "The bad value was hidden or cut, so the case cannot watch for it. Add an assertion on the right value."
            )
        return assertion | {"raises": False}
    return assertion | ({} if path == "result" else {"path": path}) | {"not_equals": value}


def _typed(text: str, like: Any) -> Any:
    return text if isinstance(like, str) else settled(scalar(text, "--expect"), Decimal)


def _recorded(
    call: Recorded, entries: list[Step], live: list[str], hide: _Hider, draft: Draft
) -> dict[str, Any] | None:
    step = call.step
    if step is None or step in entries or call.kind not in ("tool", "model"):
        return None
    if any(
        each.kind == "tool" and each.name not in live and each not in entries for each in step.ancestors()
    ):
        return None  # what it is inside is answered as a whole
    result = hide.value(step, "result")
    if (result is MISSING and not call.error) or markers.holds_marker(
        result, markers.CUT if step.model else LOST
    ):
        if not step.effect and call.name not in live:
            draft.notes.append(
                f"The result of {hide.text(call.name)} was not recorded whole, so the case has none for it."
            )
        return None
    written: dict[str, Any] = {call.kind: hide.text(call.name)}
    if step.effect:
        written["effect"] = hide.text(step.effect)
    if step.model and result is not MISSING:
        is_text = len(result) == 1 and [part.get("type") for part in result[0]["parts"]] == ["text"]
        result = text_of(result) if is_text and result[0].get("finish_reason", "stop") == "stop" else result
    elif isinstance(arguments := hide.value(step, "arguments"), dict) and not step.model:
        written["arguments"] = arguments
    written |= {} if result is MISSING else {"result": result}
    written |= {"error": hide.text(f"{call.error.type}: {call.error.message}")} if call.error else {}
    return written | ({"streamed": True} if call.streamed else {})

"""Writes a case from a recorded run: one that fails as the run did, until its cause is fixed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from whichspan import attributes as names
from whichspan.errors import InputError
from whichspan.investigate.differences import is_obscured
from whichspan.investigate.flow import Flow
from whichspan.investigate.why import Suspect
from whichspan.redaction import Redactor
from whichspan.replay.cases import FORMAT, file_name
from whichspan.replay.inputs import (
    LOST,
    decode_exactly,
    exact_value,
    list_placeholders,
    placeholders,
    whole_result,
)
from whichspan.replay.langchain_messages import without_fresh_parts
from whichspan.replay.project import Project
from whichspan.replay.recognise import FOLDER
from whichspan.replay.recording import Recorded, Recording
from whichspan.replay.rerun import entry_of, no_function, require_effects_traced
from whichspan.replay.stage import hash_key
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
    is_a_guess: bool = False  # the wrong value first shows in this step, and nothing else speaks against it

    @classmethod
    def of(
        cls, suspects: Sequence[Suspect], step: Step | None, symptom: str | None, expected: str | None
    ) -> "Fault":
        """``step`` is the user's word, which outranks the suspects."""
        first = next((each for each in suspects if step in (None, each.step) and each.kind != "answer"), None)
        if first is None:
            return cls(step, "result", symptom, expected)
        path = first.path if re.match("result|arguments", first.path) else "result"
        return cls(
            first.step,
            path,
            symptom or first.reason,
            expected,
            not step and first.kind in ("origin", "hidden"),
        )

    @property
    def culprit(self) -> Step | None:
        return self.step if self.step and self.step.kind != "run" else None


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
    """``runs`` are the turns of a conversation, or just one. With no ``fault``, the answer was right."""
    run = runs[-1]
    entries = [_entry(project, each, fault.step if fault and each is run else None) for each in runs]
    for entry in entries:
        require_effects_traced(project, project.policy, entry)
    entry = entries[-1]
    marked = project.for_step(entry.name, entry.function, is_own_store=is_own_store)
    calls = [call for each in entries for call in Recording.beneath(each, {}, has_our_key=False).calls]
    steps = [call.step for call in calls if call.step]
    hide = _Hider(project, steps)
    name = hide.text(name or f"{entry.name}-{run.trace_id.lstrip('0')[:8]}")
    if not file_name(name):
        raise InputError(f"{name!r} cannot name a case; put a letter or digit in it")
    draft = Draft(name, {"whichspan": FORMAT, "case": name, "run": marked.reference})
    keys = draft.keys
    if fault:
        keys["incident"] = _incident(run, entry, fault, hide)
    inputs = [_input(each, hide, draft) for each in entries]
    keys |= {"input": inputs[0]} if len(runs) == 1 else {"turns": [{"input": each} for each in inputs]}
    keys["assert"] = _against(fault, entry, steps, hide, draft) if fault else [_as_it_was(entry, hide)]
    tools = [step for step in steps if step.kind == "tool" and not step.effect]
    live = list(dict.fromkeys(step.name for step in _suspected(run, tools, fault, draft))) if fault else []
    optional = {
        "live": list(map(hide.text, live)),
        "side_effects": {hide.text(step.effect): False for step in steps if step.effect},
        "recorded": list(filter(None, (_recorded(call, entries, live, hide, draft) for call in calls))),
    }
    keys |= {"live_models": False} if any(step.model for step in steps) else {}
    keys |= {key: value for key, value in optional.items() if value}

    def hidden_in(chosen: list[Step]) -> list[str]:
        found = (placeholders(hide.value(step, "arguments"), "", markers.HIDDEN) for step in chosen)
        return list(dict.fromkeys(marker for each in found for _, marker in each))

    # After the fix, a later tool may get other arguments than were recorded, and then it runs too.
    later = [step for step in tools if fault and fault.culprit and step.start_ns > fault.culprit.end_ns]
    now = [step for step in tools if step.name in live]
    draft.wanted = hidden_in(now + later)
    if hidden_in(now):
        draft.notes.append(
            "A live tool's input was redacted. Give it test values under `supply`, at the end."
        )
    return draft


def _suspected(run: Run, tools: list[Step], fault: Fault, draft: Draft) -> list[Step]:
    """The tools in which the fix may lie, and those that have to run for them to be reached."""
    culprit = fault.culprit
    if culprit is None:
        draft.notes.append("No step stands out, so the answer is taken to be wrong, and every tool is live.")
        draft.notes.append("--step names the step that went wrong; --good keeps a good run as it is.")
        return tools
    is_its_input = fault.path.startswith("arguments")
    chosen, pending = set() if is_its_input else {culprit}, [culprit] * (fault.is_a_guess or is_its_input)
    links = Flow(run).links if pending else {}
    while pending:
        sources = {link.source.step for link in links.get(pending.pop(), ())} - chosen
        chosen |= sources
        pending += sources
    chosen |= {outer for step in (culprit, *chosen) for outer in step.ancestors()}
    return [step for step in tools if step in chosen]


class _Hider:
    """A trace from elsewhere may never have been redacted, and the policy may have grown since."""

    def __init__(self, project: Project, steps: list[Step]) -> None:
        self._redactor = Redactor(project.policy.redact, hash_key(project.policy))
        self._run = self._redactor.for_run(1)
        self.text = self._run.text
        for step in steps:  # first learn it all, so that what is hidden late is hidden early too
            for root in step.values():
                self.value(step, root)

    def value(self, step: Step, root: str) -> Any:
        value = exact_value(step, root)
        if value is MISSING:
            return value
        known_as = (step.name, ".".join((step.function or "").split(".")[-2:]))
        return decode_exactly(self._run.json(encode(value), root, self._redactor.paths_for(*known_as)))


def _entry(project: Project, run: Run, culprit: Step | None) -> Step:
    """Where the run as a whole has no function, the outermost one around the fault will do."""
    around = [step for step in (culprit, *culprit.ancestors()) if step.function] if culprit else []
    if entry := entry_of(project, run) or (around[-1] if around else None):
        return entry
    raise InputError(f"{no_function(run)}, or name one of its steps with --step")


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
        incident["answer"] = without_fresh_parts(hide.value(entry, "result"))
    if step := fault.step:
        incident |= {"step": hide.text(step.name), "path": hide.text(fault.path)}
        if (value := _at(step, fault.path, hide)) is not MISSING:
            incident["bad_value"] = value
    if rules := list(dict.fromkeys(hide.text(each.rule) for _, each in run.violations)):
        incident["contracts_broken"] = rules
    return incident | {"diagnosis": ""}


def _at(step: Step, path: str, hide: _Hider) -> Any:
    parsed = parse_path(path)
    whole = without_fresh_parts(hide.value(step, parsed.root))
    found = [value for _, value in parsed.find(whole, recorded=True)]
    if not found or any(isinstance(value, Special) for value in found):
        return MISSING
    if step.streamed and path == "result" and isinstance(whole_result(step), str):
        return "".join(found[0])
    return found if EVERY in parsed.parts else found[0]


def _as_it_was(entry: Step, hide: _Hider) -> dict[str, Any]:
    if entry.error:
        return {"raises": entry.error.type.rpartition(".")[2]}
    answer = _at(entry, "result", hide)
    return {"equals": answer} if _is_known(answer) else {"raises": False}


def _is_known(value: Any) -> bool:
    return value is not MISSING and not is_obscured(value)


def _against(
    fault: Fault, entry: Step, steps: list[Step], hide: _Hider, draft: Draft
) -> list[dict[str, Any]]:
    culprit, answer = fault.culprit, _at(entry, "result", hide)
    models = [step for step in steps if step.model]
    found = []
    if culprit:
        found.append(_on_the_culprit(culprit, fault, steps, hide, draft))
        is_told = culprit.model or fault.path.startswith("arguments")
        may_be_the_prompt = is_told and any(model.start_ns <= culprit.start_ns for model in models)
        # A recorded model would repeat the wrong answer, and a fault that was caught need not have spoilt it.
        is_stale = any(model.end_ns > culprit.start_ns for model in models)
        will_change = culprit is not entry and culprit.status == "ok" and not is_stale
    else:
        found += [] if fault.expected is None else [{"equals": _typed(fault.expected, answer)}]
        may_be_the_prompt, will_change = bool(models), not found
        if will_change and not entry.error and not _is_known(answer):
            draft.notes.append(
                "The answer was hidden or cut, so the case cannot watch for it. Add an assertion."
            )
    if will_change and _is_known(answer):
        found.append({"not_equals": answer})
    if may_be_the_prompt:
        draft.notes.append(
            "The model is answered from the recording. To fix a prompt, set live_models: true."
        )
    return found or [{"raises": False}]


def _on_the_culprit(
    step: Step, fault: Fault, steps: list[Step], hide: _Hider, draft: Draft
) -> dict[str, Any]:
    assertion: dict[str, Any] = {"step": hide.text(step.name)}
    path, parsed = fault.path, parse_path(fault.path)
    arguments = hide.value(step, "arguments")
    is_one_of_several = sum(each.name == step.name for each in steps) > 1
    if parsed.root == "result" and isinstance(arguments, dict) and is_one_of_several:
        when = {
            extend_path("arguments", name): value
            for name, value in arguments.items()
            if isinstance(value, str | int | Decimal) and len(str(value)) < 100 and _is_known(value)
        }
        assertion |= {"when": when} if when else {}
    if fault.expected is not None:
        rule = {"equals": _typed(fault.expected, _at(step, path, hide))}
    else:
        # A contract may be about several parts at once. Whichever is put right, the whole will differ.
        if step.violations or EVERY in parsed.parts or _at(step, path, hide) is MISSING:
            path = parsed.root
        value = _at(step, path, hide)
        if not _is_known(value) or (step.violations and len(encode(value)) > _LARGEST_ASSERTED_BYTES):
            if step.status == "ok":
                draft.notes.append(
                    "The bad value was hidden or cut, so the case cannot watch for it. Add an assertion."
                )
            return assertion | {"raises": False}
        rule = {"not_equals": value}
    return assertion | ({} if path == "result" else {"path": path}) | rule


def _typed(text: str, like: Any) -> Any:
    return text if isinstance(like, str) else settled(scalar(text, "--expect"), Decimal)


def _recorded(
    call: Recorded, entries: list[Step], live: list[str], hide: _Hider, draft: Draft
) -> dict[str, Any] | None:
    step = call.step
    if step is None or step in entries or not (call.kind in ("tool", "model") or step.effect):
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
    written: dict[str, Any] = {"model" if step.model else "tool": hide.text(call.name)}
    if step.effect:
        written["effect"] = hide.text(step.effect)
    if step.model and result is not MISSING:
        is_text = len(result) == 1 and [part.get("type") for part in result[0]["parts"]] == ["text"]
        result = text_of(result) if is_text and result[0].get("finish_reason", "stop") == "stop" else result
    elif isinstance(arguments := hide.value(step, "arguments"), dict) and not step.model:
        written["arguments"] = arguments
    written |= {} if result is MISSING else {"result": result}
    written |= {"error": hide.text(f"{call.error.type}: {call.error.message}")} if call.error else {}
    if step.model and call.usage:
        counts = {"input_tokens": names.INPUT_TOKENS, "output_tokens": names.OUTPUT_TOKENS}
        written["usage"] = {key: call.usage.get(attribute, 0) for key, attribute in counts.items()}
    return written | ({"streamed": True} if call.streamed else {})

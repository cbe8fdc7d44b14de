"""How an output has drifted from an earlier one, in the ways that a reader would mind."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from whichspan.investigate.differences import spell
from whichspan.replay.comparison import shared_start
from whichspan.values import markers
from whichspan.values.kinds import json_type
from whichspan.values.paths import leaves, parse_embedded
from whichspan.values.snapshot import encode

MAX_OF_A_KIND = 10
MAX_DIFF_LINES = 2000  # of each side, once the lines that they share at both ends are set aside

_HEDGES = re.compile(
    r"\b(it depends|generally|typically|usually|probably|possibly|perhaps|maybe|might|could be|likely"
    r"|may (?:be|not|vary|have)|in (?:most|some|many) cases|i think|i believe|it seems|seems to|appears to"
    r"|approximately|roughly|not (?:entirely |completely )?(?:sure|certain)|as far as i know"
    r"|to the best of my knowledge|can(?:not|'t) guarantee|more or less)\b"
)
_REFUSAL = re.compile(
    r"\b(?:i|we)(?: (?:can ?not|can't|won't|will not|must decline to)"
    r"|(?: am|'m| are|'re) (?:unable|not able|not allowed) to)"
    r" (?:help|assist|provide|comply|do (?:that|this)|answer|share|fulfil+|process|support|disclose)"
    r"|\bas an ai\b"
)
# What stands for a person, an address on the web, and whatever holds a digit.
_FACT = re.compile(
    rf"{markers.HIDDEN.pattern}|https?://[^\s)>\]]+[^\s)>\].,]"
    r"|(?<!\w)[^\W\d]{0,40}\d\w*(?:[.,:/-]\d\w*)*"
)
_ITEM_NUMBER = re.compile(r"^[ \t]*\d+[.)] ", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_WORD = re.compile(r"\w{3,}")
_FILLERS = frozenset(
    [
        "the",
        "and",
        "for",
        "are",
        "was",
        "were",
        "that",
        "this",
        "with",
        "you",
        "your",
        "from",
        "have",
        "has",
        "will",
        "not",
        "but",
        "can",
        "its",
    ]
)
_LAYOUT = {
    **{f"level {n} heading": re.compile(rf"^#{{{n}}} ", re.MULTILINE) for n in range(1, 7)},
    "bullet": re.compile(r"^ ?[-*+•] ", re.MULTILINE),
    "numbered item": re.compile(r"^ ?\d+[.)] ", re.MULTILINE),
    "nested item": re.compile(r"^(?:  +|\t+)(?:[-*+•]|\d+[.)]) ", re.MULTILINE),
    "table row": re.compile(r"^ *\|.*\| *$", re.MULTILINE),
    "code fence": re.compile(r"^ *```", re.MULTILINE),
}


@dataclass(frozen=True)
class Callout:
    kind: Literal["lost content", "new hedge", "new refusal", "format drift"]
    detail: str


def callouts(before: Any, after: Any) -> list[Callout]:
    old, new = _text(before), _text(after)
    hedges = Counter(_HEDGES.findall(_lowered(new))) - Counter(_HEDGES.findall(_lowered(old)))
    found: dict[Any, list[str]] = {
        "lost content": [*lost_fields(before, after), *_lost_text(old, new)],
        "new hedge": [f'"{hedge}"' for hedge in hedges],
        "new refusal": [f'"{said}"'] if (said := refusal(new)) and not refusal(old) else [],
        "format drift": [*changed_types(before, after), *changed_layout(old, new)],
    }
    return [Callout(kind, detail) for kind, details in found.items() for detail in _at_most(details)]


def diff_lines(before: Any, after: Any) -> list[str]:
    """Lines that start with "-", "+" or a space; "…" stands for those that are left out."""
    old, new = _lines(before), _lines(after)
    start = max(shared_start(old, new) - 2, 0)
    lines = list(
        difflib.unified_diff(old[start:][:MAX_DIFF_LINES], new[start:][:MAX_DIFF_LINES], n=2, lineterm="")
    )[3:]
    return ["…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]


def refusal(text: str) -> str | None:
    found = _REFUSAL.search(_lowered(text))
    return found and found[0]


def facts(text: str) -> dict[str, str]:
    """Each as it is compared, and as it was written: 1,200.50 and 1200.5 are one."""
    found = {}
    for fact in _FACT.findall(_ITEM_NUMBER.sub("", text)):
        plain = fact.replace(",", "")
        found[plain.rstrip("0").rstrip(".") if re.fullmatch(r"\d+\.\d+", plain) else plain.lower()] = fact
    return found


def lost_fields(before: Any, after: Any) -> list[str]:
    old, new = _shape(before), _shape(after)
    if old["result"] != new["result"]:
        return []
    gone = [path for path in old if path not in new or (new[path] == {"null"} != old[path])]
    tops = [path for path in gone if re.sub(r"(\.[^.\[]*|\[\*\])$", "", path) not in gone]
    return [f"{path} is {'null' if path in new else 'gone'}" for path in tops]


def changed_types(before: Any, after: Any) -> list[str]:
    old, new = _shape(before), _shape(after)
    return [
        f"{path} was {' or '.join(sorted(old[path]))}, now {' or '.join(sorted(new[path]))}"
        for path in old
        if path in new
        and not old[path] & new[path]
        and (path == "result" or {"null"} not in (old[path], new[path]))
    ]


def changed_layout(old: str, new: str) -> Iterator[str]:
    """A list may grow or shrink. One that goes altogether, or appears, is a change of format."""
    for name, pattern in _LAYOUT.items():
        was, now = len(pattern.findall(old)), len(pattern.findall(new))
        if bool(was) != bool(now) or (now < was and "heading" in name):
            flattened = " (a list was flattened)" * (
                not now and name in ("bullet", "numbered item", "nested item")
            )
            yield f"{name}s: {was} before, {now or 'none'} now{flattened}"


def _lost_text(old: str, new: str) -> list[str]:
    """Passages with most of their words gone, and then the facts that went from the others."""
    kept, now = {word[:5] for word in _WORD.findall(new.lower())}, facts(new)
    passages = []
    missing: dict[str, str] = {}
    for passage in dict.fromkeys(_SENTENCE_END.split(_ITEM_NUMBER.sub("", old))):
        words = {word[:5] for word in _WORD.findall(passage.lower()) if word not in _FILLERS}
        if 2 * len(words & kept) < len(words):
            passages.append(spell(passage.strip(" \t#*-"), 100))
        else:
            missing |= {fact: written for fact, written in facts(passage).items() if fact not in now}
    return [*passages, *missing.values()]


def _shape(value: Any) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    pending = [("result", value)]
    while pending:
        path, node = pending.pop()
        node = parse_embedded(node)
        found.setdefault(path, set()).add(json_type(node).replace("integer", "number"))
        if isinstance(node, dict):
            pending += [(f"{path}.{key}", item) for key, item in reversed(node.items())]
        elif isinstance(node, list):
            pending += [(f"{path}[*]", item) for item in node]
    return found


def _at_most(details: list[str]) -> list[str]:
    more = len(details) - MAX_OF_A_KIND
    return details if more <= 0 else [*details[:MAX_OF_A_KIND], f"and {more} more"]


def _lowered(text: str) -> str:
    return text.lower().replace("\u2019", "'")


def _text(value: Any) -> str:
    return "\n".join(
        str(leaf) for _, leaf in leaves("", value) if isinstance(leaf, str) or type(leaf) in (int, float)
    )


def _lines(value: Any) -> list[str]:
    """A long paragraph goes sentence by sentence, so that a change deep in it can be seen."""
    text = value if isinstance(value, str) else msgspec.json.format(encode(value), indent=2).decode()
    lines = text.split("\n")
    return [part for line in lines for part in (_SENTENCE_END.split(line) if len(line) > 160 else [line])]

"""Tells the steps that went wrong by themselves from those that were handed something wrong."""

from dataclasses import dataclass

from whichspan.investigate.differences import is_obscured, spell
from whichspan.investigate.evidence import CIRCUMSTANTIAL
from whichspan.investigate.flow import Flow, Link, Place, is_within
from whichspan.investigate.oddities import Oddity
from whichspan.runs.model import Step
from whichspan.values.paths import MISSING

_ABOUT_THE_WHOLE = ("violation", "lost")


@dataclass(frozen=True, slots=True)
class Hop:
    """One step on the way from the symptom back to the cause, and how the value reached it."""

    step: Step
    link: Link | None  # None at the cause, and where the trace does not show how


class Causes:
    def __init__(self, flow: Flow, odd: dict[Step, list[Oddity]]) -> None:
        self.effects: list[Step] = []  # odd too, but downstream of a cause
        self._odd = odd
        self._chances: dict[Step, float] = {}  # for each cause, the least among it and its effects
        self._tainted: dict[Step, Step] = {}  # a step that used something wrong -> the cause
        self._made_by: dict[tuple[str, str], Step] = {}  # for odd values too plain to follow, such as []
        for step, root in flow.moments:
            if root == "result" and step not in self._chances:
                self._judge(step, flow.links.get(step, []))
            elif root == "arguments" and step.kind == "run" and not flow.links.get(step):
                self._judge_input(step)

    def ranked(self) -> list[Step]:
        """Likeliest first, and the earlier of two that are as likely."""
        return sorted(self._chances, key=lambda step: (self._chances[step], step.end_ns))

    def _judge_input(self, run: Step) -> None:
        """A run that was given something odd is the cause of what its steps then make of it."""
        given = [oddity for oddity in self._odd.get(run, ()) if oddity.path.startswith("arguments")]
        if given:
            self._odd[run] = given
            self._chances[run] = given[0].chance

    def _judge(self, step: Step, links: list[Link]) -> None:
        causes = [cause for link in links if (cause := self._cause_of(link.source))]
        inner = (self._tainted.get(child, child) for child in step.children)
        own = self._odd.get(step)
        causes += [cause for cause in inner if cause in self._chances]
        handed = (_likeness(oddity) for oddity in own or () if oddity.path.startswith("arguments"))
        causes += [self._made_by[likeness] for likeness in handed if likeness in self._made_by]
        causes = [cause for cause in causes if not own or self._accounts_for(cause, step, own)]
        if causes:
            cause = self._tainted[step] = min(causes, key=self._chances.__getitem__)
            if own:
                self.effects.append(step)
                self._chances[cause] = min(self._chances[cause], own[0].chance)
        elif own:
            self._chances[step] = own[0].chance
            self._made_by |= {_likeness(oddity): step for oddity in own if oddity.path.startswith("result")}

    def _cause_of(self, source: Place) -> Step | None:
        if source.step in self._tainted:
            return None if source.is_given else self._tainted[source.step]
        found = self._odd[source.step] if source.step in self._chances else ()
        return source.step if any(_spoils(oddity, source) for oddity in found) else None

    def _accounts_for(self, cause: Step, step: Step, effects: list[Oddity]) -> bool:
        """Slight evidence against one step does not excuse another that shows a fault of its own."""
        found = self._odd[cause]
        return (
            any(oddity.chance < CIRCUMSTANTIAL or oddity.kind == "order" for oddity in found)
            or any(oddity.value == effect.value for oddity in found for effect in effects)
            or effects[0].chance >= CIRCUMSTANTIAL
            or (effects[0].kind == "exception" and found[0].kind != "changed")
            or (effects[0].kind != "violation" and step in cause.ancestors())
        )


def _likeness(oddity: Oddity) -> tuple[str, str]:
    return oddity.kind, spell(oddity.value, 1000)


def _spoils(oddity: Oddity, source: Place) -> bool:
    """A fault in the arguments spoils the whole result, and a missing part spoils what is left."""
    if oddity.kind in _ABOUT_THE_WHOLE or (oddity.path.startswith("arguments") and not source.is_given):
        return True
    return is_within(source.path, oddity.path)


def upstream_of(flow: Flow, origin: Place) -> set[Step]:
    """The steps that could have had a hand in a value. Where inputs cannot be traced, all earlier ones."""
    found, pending = {origin.step}, [] if origin.is_given else [origin.step]
    ended = [step for step, root in reversed(flow.moments) if root == "result"]
    while pending:
        step = pending.pop()
        sources = [link.source for link in flow.links.get(step, ())]
        found.update(source.step for source in sources if source.is_given)
        more = [source.step for source in sources if not source.is_given] + step.children
        is_worked_out = any(type(place.value) in (int, float) for place in flow.unsourced.get(step, ()))
        if step.model or is_worked_out or step.arguments is MISSING or is_obscured(step.arguments):
            while ended and ended[-1].end_ns <= step.start_ns:
                more.append(ended.pop())
        pending += [other for other in dict.fromkeys(more) if other not in found]
        found.update(more)
    return found


def chain(flow: Flow, symptom: Step, cause: Step) -> list[Hop]:
    """The steps by which the cause's result reached the symptom or, failing that, as far as it got."""
    reached: dict[Step, Link | None] = {cause: None}
    for step, root in flow.moments:
        if root == "result" and step not in reached:
            links = [link for link in flow.links.get(step, ()) if link.source.step in reached]
            if links:
                reached[step] = max(links, key=lambda link: link.source.step.end_ns)
    step = symptom if symptom in reached and symptom is not cause else next(reversed(reached))
    hops = [Hop(step, reached[step])]
    while link := hops[-1].link:
        hops.append(Hop(link.source.step, reached[link.source.step]))
    return hops

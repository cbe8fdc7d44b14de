"""The decision made when a run starts."""

import itertools
import re
from typing import NamedTuple

from opentelemetry.context import Context
from opentelemetry.sdk.trace.sampling import (
    ALWAYS_ON,
    DEFAULT_ON,
    Decision,
    Sampler,
    TraceIdRatioBased,
)
from opentelemetry.trace import SpanKind, TraceState, get_current_span
from opentelemetry.util.types import Attributes

from whichspan.policy.schema import Sample

_RATIO = re.compile(r"TraceIdRatioBased\{([\d.e+-]+)\}")


class Verdict(NamedTuple):
    sampled: bool
    thinned: bool  # the app's sampler wanted the run, and our rate did not
    attributes: Attributes = None  # the sampler's, for the run's first span
    trace_state: TraceState | None = None


_SAMPLED = Verdict(True, False)


class HeadSampler:
    """Combines ``[sample]`` with the app's sampler or, where there is no app provider, the environment's."""

    def __init__(self, settings: Sample, base: Sampler, *, base_is_the_apps: bool) -> None:
        rate = 1.0 if settings.rate is None else settings.rate
        self._joined = base_is_the_apps
        self._base = base if base_is_the_apps or settings.rate is None else DEFAULT_ON
        self._bound = TraceIdRatioBased.get_bound_for_rate(rate)
        self._every = round(1 / rate) if rate and settings.method == "every_nth" else None
        self._numbers = itertools.count()
        self._takes_every_root = rate == 1 and self._base in (DEFAULT_ON, ALWAYS_ON)
        base_rate = _rate_of(self._base)
        # Two samplers that look at the same bits of the trace id keep the smaller share, not the product.
        self.rate = base_rate / self._every if self._every else min(base_rate, rate)

    def decide(self, context: Context, trace_id: int, name: str, kind: SpanKind | None) -> Verdict:
        parent = get_current_span(context).get_span_context()
        if self._takes_every_root and not parent.is_valid:
            return _SAMPLED
        base = self._base.should_sample(context, trace_id, name, kind)
        wanted = base.decision is Decision.RECORD_AND_SAMPLE
        follows_parent = parent.is_valid and not self._joined and self.rate > 0
        sampled = wanted and (follows_parent or self._selects(trace_id))
        return Verdict(sampled, self._joined and wanted and not sampled, base.attributes, base.trace_state)

    def _selects(self, trace_id: int) -> bool:
        if self._every:
            return next(self._numbers) % self._every == 0
        return trace_id & TraceIdRatioBased.TRACE_ID_LIMIT < self._bound


def _rate_of(sampler: Sampler) -> float:
    root = sampler.get_description().partition(",")[0]
    ratio = _RATIO.search(root)
    return float(ratio[1]) if ratio else 0.0 if "AlwaysOff" in root else 1.0

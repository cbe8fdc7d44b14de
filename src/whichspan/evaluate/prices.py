"""What a run's model calls cost, by the prices that ship with ``genai-prices``. Nothing is downloaded."""

import functools
import importlib.util
from datetime import UTC, datetime

from whichspan.runs.model import Run, Usage


def have_prices() -> bool:
    return importlib.util.find_spec("genai_prices") is not None


def tokens_of(run: Run) -> int | None:
    """None if a call did not report its usage: unknown is not zero."""
    usages = [
        step.model.usage
        for step in run.model_calls
        if step.model and _is_billed(step.model.usage, step.status)
    ]
    if not usages or any(usage.input_tokens is None for usage in usages):
        return None
    return sum((usage.input_tokens or 0) + (usage.output_tokens or 0) for usage in usages)


def cost_of(run: Run) -> float | None:
    """In US dollars. None if the price or the usage of any call is unknown."""
    if tokens_of(run) is None:
        return None
    # Some prices depend on the time of day, and all on the date.
    hour = run.started.replace(minute=0, second=0, microsecond=0) if run.timed else None
    total = 0.0
    for step in run.model_calls:
        if (call := step.model) and _is_billed(call.usage, step.status):
            model = call.response_model or call.model
            price = model and _price(model, call.provider, call.usage, hour)
            if not isinstance(price, float):
                return None
            total += price
    return total


def _is_billed(usage: Usage, status: str) -> bool:
    return status == "ok" or usage.input_tokens is not None


@functools.lru_cache(maxsize=4096)
def _price(model: str, provider: str | None, usage: Usage, hour: datetime | None) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    when = hour or datetime.now(UTC)
    # An OpenAI-compatible server is recorded as "openai", whoever made the model.
    for provider_id in dict.fromkeys([provider, None]):
        try:
            price = genai_prices.calc_price(
                counts, model, provider_id=provider_id, genai_request_timestamp=when
            )
        except (LookupError, ValueError):
            continue
        return float(price.total_price)
    return None

"""One function for each contract key. A rule takes a value and returns what is wrong with it, if anything."""

import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec

from whichspan.guard import warn_once
from whichspan.policy.contract import Contract
from whichspan.policy.patterns import compile_pattern
from whichspan.policy.references import resolve
from whichspan.values.canonical import canonical_text
from whichspan.values.cut import cut_text
from whichspan.values.kinds import comparable, json_type
from whichspan.values.objects import unboxed
from whichspan.values.paths import Part, as_container
from whichspan.values.plain import ContractWalk, key_text
from whichspan.values.snapshot import snapshot

MAX_PROBLEMS = 100

# The values that earlier steps of the run produced, by ``comes_from`` text. None: they were not recorded.
Earlier = Mapping[str, Set[Hashable] | None]


class Problem(NamedTuple):
    key: str
    expected: str  # completes "expected ..."; quotes the contract, never the value
    detail: str = ""  # may quote the value, so it is shown only where the value is
    inside: tuple[Part, ...] = ()
    unknown: bool = False


Rule = Callable[[Any, Earlier], Sequence[Problem]]


def rules_of(contract: Contract) -> list[Rule]:
    """The rules that look at one value at a time. ``order`` looks at several, and is built separately."""
    wanted: list[tuple[bool, Callable[[Contract], Rule]]] = [
        (contract.min is not None or contract.max is not None, _range),
        (contract.type is not None, _type),
        (contract.required is not None, _required),
        (contract.equals is not msgspec.UNSET, _equals),
        (contract.one_of is not None, _one_of),
        (contract.matches is not None, _matches),
        (contract.comes_from is not None, _comes_from),
        (contract.schema is not None, _schema),
        (contract.check is not None, _check),
    ]
    return [build(contract) for present, build in wanted if present]


def _spell(value: Any) -> str:
    return cut_text(snapshot(value).decode(), 300)


def _range(contract: Contract) -> Rule:
    low = -math.inf if contract.min is None else contract.min
    high = math.inf if contract.max is None else contract.max
    # A bound means the number as written: Decimal("0.1") is not below min = 0.1, and nor is the float 0.1.
    exact_bounds = Decimal(str(low)), Decimal(str(high))
    low, high = (float(bound) if isinstance(bound, Decimal) else bound for bound in (low, high))
    if contract.min is None:
        expected = f"a number of at most {canonical_text(high)}"
    elif contract.max is None:
        expected = f"a number of at least {canonical_text(low)}"
    else:
        expected = f"a number from {canonical_text(low)} to {canonical_text(high)}"
    too_low, too_high = [Problem("min", expected)], [Problem("max", expected)]
    not_a_number = too_high if contract.min is None else too_low

    def rule(value: Any, _earlier: Earlier) -> Sequence[Problem]:
        if type(value) is float and low <= value <= high and value - value == 0:
            return ()
        number = _finite_number(unboxed(value))
        if number is None:
            return not_a_number
        least, most = (low, high) if isinstance(number, float) else exact_bounds
        return too_low if number < least else too_high if number > most else ()

    return rule


def _finite_number(value: Any) -> Any:
    if type(value).__module__ == "numpy" and not value.ndim:
        value = value[()]
    if isinstance(value, bool):
        return None
    if isinstance(value, int | numbers.Integral):
        return int(value)
    if isinstance(value, Decimal):
        return value if value.is_finite() else None
    if isinstance(value, Fraction):
        return value
    if isinstance(value, numbers.Real) and math.isfinite(value):
        # numpy would round the bound to the value's own width instead.
        return float(value) if float(value) == value else Fraction(*value.as_integer_ratio())  # type: ignore[attr-defined]
    return None


def _type(contract: Contract) -> Rule:
    names = contract.types()
    allowed = {*names, "integer"} if "number" in names else set(names)
    expected = "a value of type " + " or ".join(names)

    def rule(value: Any, _earlier: Earlier) -> Sequence[Problem]:
        kind = json_type(value)
        is_whole = kind == "number" and "integer" in allowed and int(number := unboxed(value)) == number
        return () if kind in allowed or is_whole else [Problem("type", expected)]

    return rule


def _required(contract: Contract) -> Rule:
    required = list(contract.required or ())
    expected = f"{'exactly ' if contract.exact else ''}the keys {_spell(required)}"

    def rule(value: Any, _earlier: Earlier) -> Sequence[Problem]:
        container = as_container(value)
        if not isinstance(container, Mapping):
            return [Problem("required", f"an object with {expected}")]
        keys = set(map(key_text, container))
        missing = [key for key in required if key not in keys]
        extra = sorted(keys.difference(required)) if contract.exact else []
        if not missing and not extra:
            return ()
        wording = f"{expected}, but it lacks {_spell(missing)}" if missing else expected
        return [Problem("required", wording, f"it also has {_spell(extra)}" if extra else "")]

    return rule


def _among(key: str, allowed: Sequence[Any], expected: str) -> Rule:
    values = set(map(comparable, allowed))
    return lambda value, _earlier: () if comparable(value) in values else [Problem(key, expected)]


def _equals(contract: Contract) -> Rule:
    return _among("equals", [contract.equals], _spell(contract.equals))


def _one_of(contract: Contract) -> Rule:
    return _among("one_of", contract.one_of or [], f"one of {_spell(contract.one_of)}")


def _matches(contract: Contract) -> Rule:
    problem = [Problem("matches", f"text that matches {contract.matches}")]

    def rule(value: Any, _earlier: Earlier) -> Sequence[Problem]:
        text = value if isinstance(value, str) else ContractWalk().plain(value)
        pattern = compile_pattern(contract.matches)  # from a cache that a forked child fills anew
        return () if isinstance(text, str) and pattern.search(text.encode(errors="replace")) else problem

    return rule


def _comes_from(contract: Contract) -> Rule:
    source = contract.comes_from or ""
    expected = f"a value that this run already had from {source}"

    def rule(value: Any, earlier: Earlier) -> Sequence[Problem]:
        seen = earlier.get(source, frozenset())
        if seen is None:
            return [Problem("comes_from", expected, unknown=True)]
        if comparable(value) in seen:
            return ()
        # A list of ids passes when each of them does.
        items = as_container(value)
        if isinstance(items, Sequence):
            strangers = (index for index, item in enumerate(items) if comparable(item) not in seen)
            return [
                Problem("comes_from", expected, inside=(i,))
                for i in itertools.islice(strangers, MAX_PROBLEMS)
            ]
        return [Problem("comes_from", expected)]

    return rule


class _SchemaWalk(ContractWalk):
    """jsonschema cannot compare a Decimal with the floats in a schema."""

    def plain(self, value: Any, depth: int = 0) -> Any:
        plain = super().plain(value, depth)
        if type(plain) is Decimal:
            return int(plain) if plain.as_tuple().exponent == 0 else float(plain)
        return plain


def _schema(contract: Contract) -> Rule:
    import jsonschema
    import referencing

    schema = contract.schema or {}
    # An empty registry, or a "$ref" would be fetched over the network from inside a call.
    draft = jsonschema.validators.validator_for(schema)
    validator = draft(schema, registry=referencing.Registry(), format_checker=draft.FORMAT_CHECKER)
    wants_text = "string" in str(schema.get("type", ""))

    def rule(value: Any, _earlier: Earlier) -> Sequence[Problem]:
        if isinstance(value, str) and not wants_text:
            value = value if (embedded := as_container(value)) is None else embedded
        errors = itertools.islice(validator.iter_errors(_SchemaWalk().plain(value)), MAX_PROBLEMS)
        return [
            Problem(
                "schema",
                f"{error.validator} = {_spell(error.validator_value)}, as its schema says",
                error.message if error.validator in ("required", "additionalProperties") else "",
                tuple(error.absolute_path),
            )
            for error in errors
        ]

    return rule


def _check(contract: Contract) -> Rule:
    check = contract.check
    name = check if isinstance(check, str) else getattr(check, "__name__", "its check")
    expected = f"a value that passes {name}"

    def rule(value: Any, _earlier: Earlier) -> Sequence[Problem]:
        nonlocal check
        if isinstance(check, str):
            try:
                # Only now: at start-up, the app's own modules may not be importable yet.
                check = resolve(check)
            except Exception as error:
                warn_once(f"the check {name} cannot be imported ({type(error).__name__})")
                return [Problem("check", f"{expected}, which cannot be imported")]
        try:
            verdict = check(value)
            if inspect.iscoroutine(verdict):
                verdict.close()
                raise TypeError("a check cannot be async")
            return () if verdict else [Problem("check", expected)]
        except Exception as error:
            return [Problem("check", f"{expected}, which raised {type(error).__name__}", str(error))]

    return rule


def order_rule(contract: Contract) -> Rule:
    """Takes a list, or an object whose keys are in question."""
    order = contract.order
    expected = f"{order} order" if isinstance(order, str) else f"the order {_spell(order)}"

    def in_order(items: list[Any]) -> bool:
        if isinstance(order, str):
            pairs = itertools.pairwise(items if order == "ascending" else reversed(items))
            try:
                return all(first <= second for first, second in pairs)
            except TypeError:
                return False
        wanted = [comparable(item) for item in order]
        listed = (item for item in map(comparable, items) if contract.exact or item in wanted)
        return [item for item, _repeats in itertools.groupby(listed)] == wanted

    def rule(value: Any, _earlier: Earlier) -> Sequence[Problem]:
        container = as_container(value)
        return () if container is not None and in_order(list(container)) else [Problem("order", expected)]

    return rule

"""What a tool, step or run promises about one of its values."""

from decimal import Decimal
from typing import Any, Literal, get_args

import msgspec

from whichspan.errors import PolicyError
from whichspan.policy.patterns import compile_pattern
from whichspan.policy.references import is_reference
from whichspan.policy.table import Table, suggest
from whichspan.values.paths import ValuePath, extend_path, parse_path

OnViolation = Literal["block", "mark"]

JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_PYTHON_SPELLINGS = {
    "str": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
    "None": "null",
    "NoneType": "null",
}
_SCHEMA_MODIFIERS = ("additionalItems", "maxContains", "minContains", "unevaluatedProperties", "$defs")
_RULE_KEYS = ("min", "max", "type", "required", "one_of", "matches", "order", "comes_from", "schema", "check")


class Contract(Table, frozen=True, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """A ``[[contract]]`` table, or the ``contract=`` of a decorator. See ``docs/contracts.md``."""

    tool: str | None = None
    path: str = "result"
    min: Any = None
    max: Any = None
    type: Any = None
    required: list[str] | None = None
    exact: bool = False
    equals: Any = msgspec.UNSET
    one_of: list[Any] | None = None
    matches: str | None = None
    order: Any = None
    comes_from: str | None = None
    schema: dict[str, Any] | None = None
    check: Any = None
    when: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies an empty default
    optional: bool = False  # a path that leads nowhere, or to null, passes
    unless_text: str | None = None  # passes a result that is text matching this, such as "^Error"
    name: str | None = None
    message: str | None = None
    on_violation: OnViolation = "block"

    def __post_init__(self) -> None:
        if not self.checks_a_value():
            raise PolicyError(
                f"this contract checks nothing; give it one of: equals, {', '.join(_RULE_KEYS)}"
            )
        self.validate()

    def checks_a_value(self) -> bool:
        return self.equals is not msgspec.UNSET or any(getattr(self, key) is not None for key in _RULE_KEYS)

    def validate(self) -> None:
        parse_path(self.path)
        self.conditions()
        self._check_range()
        self._check_lists()
        self.types()
        self.source()
        for pattern in filter(None, (self.matches, self.unless_text)):
            compile_pattern(pattern)
        if self.schema is not None:
            _check_schema(self.schema)
        if not (self.check is None or callable(self.check) or is_reference(self.check)):
            raise PolicyError(f'check = {self.check!r} should name a function, like "quotes.checks:is_sane"')
        if self.on_violation not in get_args(OnViolation):
            raise PolicyError(f"on_violation: {suggest(str(self.on_violation), get_args(OnViolation))}")

    def types(self) -> list[str]:
        """The allowed types, under their JSON names."""
        given = self.type if isinstance(self.type, list | tuple) else [] if self.type is None else [self.type]
        names = [str(getattr(kind, "__name__", kind)) for kind in given]
        for name in names:
            if name not in JSON_TYPES and name not in _PYTHON_SPELLINGS:
                raise PolicyError(f"unknown type {name!r}; {suggest(name, JSON_TYPES)}")
        return [_PYTHON_SPELLINGS.get(name, name) for name in names]

    def conditions(self) -> list[tuple[ValuePath, Any]]:
        """``when`` as (path, wanted value). TOML reads an unquoted ``arguments.quote`` as nested tables."""
        pending = list(self.when.items())
        conditions = []
        for path, wanted in pending:
            if isinstance(wanted, dict) and wanted:
                pending += [(extend_path(path, key), item) for key, item in wanted.items()]
            else:
                conditions.append((parse_path(path), wanted))
        return conditions

    def source(self) -> tuple[str, ValuePath] | None:
        """The step name and the path that ``comes_from`` refers to."""
        if self.comes_from is None:
            return None
        step, _, path = self.comes_from.partition(":")
        if not step or not path:
            raise PolicyError(f'comes_from = {self.comes_from!r} should read like "retrieve:result[*].id"')
        return step, parse_path(path)

    def _check_range(self) -> None:
        for key, bound in (("min", self.min), ("max", self.max)):
            is_number = isinstance(bound, int | float | Decimal) and not isinstance(bound, bool)
            if bound is not None and (not is_number or Decimal(bound).is_nan()):
                raise PolicyError(f"{key} = {bound!r} should be a number, without quotes")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise PolicyError(f"min = {self.min} is above max = {self.max}, so nothing could pass")

    def _check_lists(self) -> None:
        for key in ("required", "one_of"):
            if isinstance(getattr(self, key), str):
                raise PolicyError(f"{key} should be a list, like [{getattr(self, key)!r}]")
        if self.exact and self.required is None and self.order is None:
            raise PolicyError("exact = true needs required = [...], the keys to hold to")
        if not (self.order in (None, "ascending", "descending") or isinstance(self.order, list | tuple)):
            raise PolicyError('order should be "ascending", "descending" or a list of the expected values')


def _check_schema(schema: dict[str, Any]) -> None:
    import difflib

    import jsonschema
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema.get("$schema", ""), str):
        raise PolicyError("the schema's $schema should be the address of a JSON Schema draft")
    validator = jsonschema.validators.validator_for(schema)
    try:
        validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise PolicyError(f"schema is not valid JSON Schema at {error.json_path}: {error.message}") from None
    # JSON Schema passes over keywords that it does not know, so a misspelt one would check nothing.
    parts = [DRAFT202012.create_resource(schema)]
    for part in parts:
        parts += part.subresources()
        for word in part.contents if isinstance(part.contents, dict) else ():
            near = difflib.get_close_matches(word, [*validator.VALIDATORS, *_SCHEMA_MODIFIERS], 1, 0.8)
            if near and near[0] != word:
                raise PolicyError(f"schema has an unknown keyword {word!r}; did you mean {near[0]!r}?")

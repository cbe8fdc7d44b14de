"""Names a call's arguments by parameter, however they were passed."""

import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from typing import Any

Binder = Callable[..., dict[str, Any]]

_ANYTHING = inspect.signature(lambda *args, **kwargs: None)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_RECEIVERS = ("self", "cls")


def signature_of(function: Any) -> inspect.Signature:
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # annotations may name things that exist only for a type checker
        import annotationlib

        options = {"annotation_format": annotationlib.Format.STRING}
    try:
        return inspect.signature(function, **options)
    except (TypeError, ValueError):  # some built-in functions have none
        return _ANYTHING


def binder(signature: inspect.Signature) -> Binder:
    """A function with this signature that returns its arguments, defaults included and ``self`` left out.

    Python's own argument passing does the work, ten times faster than ``Signature.bind``.
    """
    parameters = list(signature.parameters.values())
    bare = signature.replace(
        parameters=[Parameter(each.name, each.kind) for each in parameters], return_annotation=Parameter.empty
    )
    named = [each.name for each in _without_receiver(parameters) if each.kind is not Parameter.VAR_KEYWORD]
    entries = [f"{name!r}: {name}" for name in named]
    if parameters and parameters[-1].kind is Parameter.VAR_KEYWORD:
        # The names come again at the end, since a keyword may repeat that of a positional-only parameter.
        entries += [f"**{parameters[-1].name}", *entries]
    # Only parameter names reach this source, and inspect has checked that each is an identifier.
    bind = eval(f"lambda {str(bare)[1:-1]}: {{{', '.join(entries)}}}", {})
    optional = [each for each in parameters if each.default is not Parameter.empty]
    bind.__defaults__ = tuple(each.default for each in optional if each.kind in _POSITIONAL)
    bind.__kwdefaults__ = {each.name: each.default for each in optional if each.kind not in _POSITIONAL}
    return bind  # type: ignore[no-any-return]


def bind_loosely(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """For a call that does not fit the signature, as when another decorator supplies an argument."""
    positional = [each.name for each in signature.parameters.values() if each.kind in _POSITIONAL]
    named = dict(zip(positional, args, strict=False))
    if positional and positional[0] in _RECEIVERS:
        named.pop(positional[0], None)
    return named | kwargs


def _without_receiver(parameters: list[Parameter]) -> list[Parameter]:
    return parameters[1:] if parameters and parameters[0].name in _RECEIVERS else parameters

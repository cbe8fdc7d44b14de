"""Names a call's arguments by parameter, however they were passed."""

import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from typing import Any

Binder = Callable[..., dict[str, Any]]

_ANYTHING = inspect.signature(lambda *args, **kwargs: None)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Unsure(dict[str, Any]):
    """Too few arguments for the signature. A decorator supplies the rest, and may put them first."""

    others: dict[str, str]  # by a value's name here: the parameter that it would then go to


def signature_of(function: Any) -> inspect.Signature:
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # annotations may name things that exist only for a type checker
        import annotationlib

        options = {"annotation_format": annotationlib.Format.STRING}
    try:
        return inspect.signature(function, **options)
    except (TypeError, ValueError):  # some built-in functions have none
        return _ANYTHING


def binder(signature: inspect.Signature, is_method: bool) -> Binder:
    """A function with this signature that returns its arguments, defaults included and ``self`` left out.

    Python's own argument passing does the work, ten times faster than ``Signature.bind``.
    """
    parameters = list(signature.parameters.values())
    bare = signature.replace(
        parameters=[Parameter(each.name, each.kind) for each in parameters], return_annotation=Parameter.empty
    )
    named = [each.name for each in parameters if each.kind is not Parameter.VAR_KEYWORD]
    if named and _is_receiver(named[0], is_method):
        del named[0]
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
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any], is_method: bool = True
) -> dict[str, Any]:
    """For a call that does not fit the signature, as when another decorator supplies an argument."""
    positional = [each for each in signature.parameters.values() if each.kind in _POSITIONAL]
    if positional and _is_receiver(positional[0].name, is_method):
        positional, args = positional[1:], args[1:]
    names = [each.name for each in positional if each.name not in kwargs]
    unfilled = sum(each.default is Parameter.empty for each in positional if each.name in names[len(args) :])
    named = Unsure(dict(zip(names, args, strict=False)) | kwargs)
    named.others = dict(zip(names[: len(args)], names[unfilled:], strict=False))
    return named if unfilled and args else dict(named)


def _is_receiver(name: str, is_method: bool) -> bool:
    return name == "self" or (name == "cls" and is_method)

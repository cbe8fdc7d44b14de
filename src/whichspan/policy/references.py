"""A policy names code as ``module:function``, and a script by its file."""

import inspect
import pkgutil
import sys
from typing import Any


def is_reference(text: Any) -> bool:
    parts = text.split(":") if isinstance(text, str) else []
    return len(parts) == 2 and all(name.isidentifier() for part in parts for name in part.split("."))


def module_name(module: str) -> str:
    """What a policy calls a loaded module."""
    main = sys.modules.get(module) if module in ("__main__", "__mp_main__") else None
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return inspect.getmodulename(getattr(main, "__file__", "")) or module


def resolve(reference: str) -> Any:
    """Importing the running script under its own name would run it a second time."""
    module, _, name = reference.partition(":")
    return pkgutil.resolve_name(f"__main__:{name}" if module == module_name("__main__") else reference)

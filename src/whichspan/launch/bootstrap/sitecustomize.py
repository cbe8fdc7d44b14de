"""``whichspan run`` puts this folder on PYTHONPATH, so that Python imports this file before the app."""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder

here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if folder != here]

# The environment may have a sitecustomize of its own, which this one has displaced.
displaced = PathFinder.find_spec("sitecustomize")
try:
    if displaced and displaced.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(displaced)
        displaced.loader.exec_module(module)
finally:
    if importlib.util.find_spec("whichspan"):
        from whichspan.launch.startup import instrument_or_exit

        instrument_or_exit()
    elif "_WHICHSPAN_ANNOUNCED" not in os.environ:
        print(
            f"whichspan: {sys.executable} does not have whichspan installed; install it there",
            file=sys.stderr,
        )
        os._exit(2)

"""OpenTelemetry tracing for AI agents. Importing it changes nothing in the process; see ``instrument``."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from whichspan.contracts.processor import ContractProcessor as ContractProcessor
    from whichspan.contracts.violation import ContractViolation as ContractViolation
    from whichspan.errors import PolicyError as PolicyError
    from whichspan.export.exporter import Exporter as Exporter
    from whichspan.policy import Contract as Contract
    from whichspan.sampling.processor import SamplingProcessor as SamplingProcessor
    from whichspan.switch import flush as flush
    from whichspan.switch import instrument as instrument
    from whichspan.switch import uninstrument as uninstrument
    from whichspan.tracing.decorators import run as run
    from whichspan.tracing.decorators import step as step
    from whichspan.tracing.decorators import tool as tool
    from whichspan.tracing.notes import keep as keep
    from whichspan.tracing.notes import label as label
    from whichspan.tracing.notes import milestone as milestone
else:
    # Loaded on first use, so that the command line does not pay for the tracing SDK.
    _HOMES = {
        "Contract": "policy",
        "ContractProcessor": "contracts.processor",
        "ContractViolation": "contracts.violation",
        "Exporter": "export.exporter",
        "PolicyError": "errors",
        "SamplingProcessor": "sampling.processor",
        **dict.fromkeys(["flush", "instrument", "uninstrument"], "switch"),
        **dict.fromkeys(["run", "step", "tool"], "tracing.decorators"),
        **dict.fromkeys(["keep", "label", "milestone"], "tracing.notes"),
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'whichspan' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"whichspan.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return __all__

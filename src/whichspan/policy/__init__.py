"""``whichspan.toml``: its typed schema, and loading it."""

from whichspan.policy.contract import Contract
from whichspan.policy.load import PolicySource, load_policy
from whichspan.policy.schema import Policy

__all__ = ["Contract", "Policy", "PolicySource", "load_policy"]

"""Hides secrets and personal data in recorded values, and follows what it hid through a run."""

from whichspan.redaction.by_path import Paths
from whichspan.redaction.redactor import Redactor, RunRedactor

__all__ = ["Paths", "Redactor", "RunRedactor"]

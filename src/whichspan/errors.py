"""Errors that a user can put right. The command line prints their text and exits with 2."""


class InputError(Exception):
    """Bad usage or input. The text says what was wrong, where, and what to do."""


class PolicyError(InputError, ValueError):
    """A policy or a contract that cannot be understood."""

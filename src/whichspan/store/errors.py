"""What can be wrong with a store."""

from whichspan.errors import InputError


class StoreError(InputError):
    """The store cannot be used now."""


class StoreBusy(StoreError):
    """Another process is writing; a later try will succeed."""


class StoreDamaged(StoreError):
    """The file is not a sound database."""

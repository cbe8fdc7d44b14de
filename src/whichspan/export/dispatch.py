"""The worker's side of an outbox: spans into batches, and batches to the store and the sender."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from whichspan.export.destinations import Destinations
from whichspan.export.disk import Disk
from whichspan.export.encoder import Encoder, Entry
from whichspan.export.local_copy import LocalCopy
from whichspan.export.sender import Sender
from whichspan.policy import Policy
from whichspan.store.forks import no_fork

if TYPE_CHECKING:
    from whichspan.redaction import Redactor


class Dispatch:
    def __init__(self, policy: Policy, destinations: Destinations) -> None:
        self._policy = policy
        self._keeps_copy = destinations.local
        self._encoder: Encoder | None = None
        self.disk = Disk(destinations.store_dir, policy.store)
        self.local = LocalCopy(self.disk)
        self.sender = Sender(destinations.endpoint, self.disk) if destinations.endpoint else None

    def take(self, entries: Iterable[Entry], policy: Policy, redactor: "Redactor") -> None:
        if not self._encoder or self._encoder.redactor is not redactor or policy is not self._policy:
            self._policy, self._encoder = policy, Encoder(redactor, policy.capture.max_value_bytes)
            self.disk.limit_to(policy.store)
        with no_fork():  # redacting a run's values takes its lock
            batches, wholes = self._encoder.encode(entries)
        if batches and self.sender:
            self.sender.offer(batches)
        if batches and self._keeps_copy:
            self.local.offer(batches, wholes)

    def save(self, *, everything: bool) -> None:
        """Without ``everything``, what the endpoint may yet take promptly stays in memory."""
        self.local.save()
        if self.sender:
            self.sender.save(everything=everything)
        self.disk.tidy()

    def has_unsaved(self) -> bool:
        return bool(self.local.unsaved_spans() or (self.sender and self.sender.has_unsaved))

    def unsaved(self) -> tuple[str, int]:
        """The spans that are in memory only, and the cause to count them under if they stay so."""
        unstored, unsent = self.local.unsaved_spans(), self.sender.unsaved_spans() if self.sender else 0
        return ("undelivered", unsent) if unsent > unstored else ("unstored", unstored)

    def close(self) -> None:
        if self.sender:
            self.sender.stop()
        self.disk.close()

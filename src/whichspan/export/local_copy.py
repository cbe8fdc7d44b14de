"""Batches on their way into the local store, held in memory while it is busy or failing."""

from collections import deque
from contextlib import suppress

from whichspan.export.courier import packed
from whichspan.export.disk import Disk, Unavailable
from whichspan.export.drops import count_drop
from whichspan.export.sender import MAX_HELD_BYTES
from whichspan.store.batches import Batch, Whole


class LocalCopy:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._held: deque[tuple[list[Batch], list[Whole], int]] = deque()

    def offer(self, batches: list[Batch], wholes: list[Whole]) -> None:
        size = sum(len(batch.data) for batch in batches) + sum(sum(map(len, each.pieces)) for each in wholes)
        self._held.append((batches, wholes, size))

    def save(self) -> None:
        if not self._held:
            return
        size = sum(size for _, _, size in self._held)
        with suppress(Unavailable):
            self._disk.use(
                lambda store: store.append(
                    list(packed(batch for batches, _, _ in self._held for batch in batches)),
                    [whole for _, wholes, _ in self._held for whole in wholes],
                ),
                writing=size,
            )
            self._held.clear()
            return
        while size > MAX_HELD_BYTES:
            batches, _, freed = self._held.popleft()
            size -= freed
            count_drop("unstored", sum(batch.spans for batch in batches))

    def unsaved_spans(self) -> int:
        return sum(batch.spans for batches, _, _ in self._held.copy() for batch in batches)

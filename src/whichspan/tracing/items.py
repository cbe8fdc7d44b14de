"""Records and checks a generator's items as the caller reads them."""

from typing import Any

from opentelemetry.context import Context

from whichspan import attributes as names
from whichspan.contracts.violation import ContractViolation
from whichspan.tracing.function_call import FunctionCall
from whichspan.values import markers
from whichspan.values.plain import MAX_CHARACTERS, MAX_NODES
from whichspan.values.snapshot import decode, encode, snapshot


class Items:
    def __init__(self, call: FunctionCall) -> None:
        self.context: Context | None = call.context
        self._call = call
        self._checks_order = any(contract.order for contract in call.checker.contracts)
        self._records = call.plan.recorder.takes_snapshots or self._checks_order
        self._items: list[bytes] = []
        self._size = 0
        self._left_out = 0
        call.attributes[names.STREAMED] = True

    def item(self, item: Any) -> None:
        call = self._call
        if self._size > MAX_CHARACTERS or len(self._items) >= MAX_NODES:
            self._left_out += 1
        elif self._records:
            self._items.append(data := snapshot(item, call.follow_secret))
            self._size += len(data)
        if call.checker.after or call.plan.offers:
            call.check_item(item)

    def end(self, error: BaseException | None, exhausted: bool) -> None:
        call = self._call
        try:
            if call.plan.recorder.takes_snapshots:
                rest = [encode(markers.cut(f"{self._left_out} more items"))] if self._left_out else []
                call.take_items(_as_list(self._joined_if_sensitive() + rest))
            if exhausted and self._checks_order:
                call.check_item(decode(_as_list(self._items)), is_whole=True)
        except ContractViolation as violation:
            error = violation
            raise
        finally:
            call.end(error)

    def _joined_if_sensitive(self) -> list[bytes]:
        """Streamed text can split a secret over several items, where it would not be recognised."""
        items, run = self._items, self._call.run
        if len(items) < 2 or not all(item.startswith(b'"') for item in items):
            return items
        joined = b'"' + b"".join(item[1:-1] for item in items) + b'"'
        run.settle()
        whole = run.redactor.json(joined)
        if whole is joined or decode(whole) == "".join(decode(run.redactor.json(_as_list(items)))):
            return items
        return [joined]


def _as_list(items: list[bytes]) -> bytes:
    return b"[" + b",".join(items) + b"]"

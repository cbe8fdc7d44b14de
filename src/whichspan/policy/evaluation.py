"""The tables that judge recorded runs. The service checks their spelling and otherwise ignores them."""

from whichspan.policy.table import Table


class Milestone(Table, frozen=True, kw_only=True):
    name: str
    tool: str | None = None


class EvaluationTables(Table, frozen=True, kw_only=True):
    milestone: tuple[Milestone, ...] = ()

"""Tells a webhook that a milestone has shifted."""

import html
from urllib.parse import urlsplit

import urllib3

from whichspan.errors import InputError
from whichspan.evaluate.scoreboard import Row, Scoreboard
from whichspan.evaluate.wording import amount, change
from whichspan.export.over_http import pool_for
from whichspan.policy.units import check_url


def shifts(board: Scoreboard) -> list[Row]:
    """In either direction: a sudden rise can be a broken check."""
    return [row for row in (board.success[0], *board.shifted) if row.verdict in ("better", "worse")]


def send_alert(url: str, board: Scoreboard) -> None:
    """``text`` is what Slack and its like display. The address is a secret, so only its host is shown."""
    check_url("--webhook", url)
    rows = shifts(board)
    lines = [f"{row.name}: {amount(row, 0)} → {amount(row, 1)}, {change(row)}" for row in rows]
    body = {
        "text": html.escape("\n".join([f"whichspan: {' → '.join(board.sides)}", *lines]), quote=False),
        "base": board.sides[0],
        "candidate": board.sides[1],
        "shifts": [{"name": row.name, "base": row.values[0], "candidate": row.values[1]} for row in rows],
    }
    retries = urllib3.Retry(
        3, allowed_methods=None, status_forcelist=(429, 502, 503, 504), backoff_factor=0.5
    )
    host = urlsplit(url).hostname
    try:
        with pool_for(url) as pool:
            status = pool.request("POST", url, json=body, retries=retries, timeout=10, redirect=False).status
    except urllib3.exceptions.HTTPError:
        raise InputError(f"the webhook at {host} could not be reached, so the alert was not sent") from None
    if status >= 300:
        raise InputError(f"the webhook at {host} answered {status}, so the alert was not sent")

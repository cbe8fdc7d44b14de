"""Plan, call the tools, summarise. Plain code stands in for the model, so no API key is needed."""

import re

from quotes.tools import RUPEES_PER_UNIT, TOOLS


class UnclearQuestion(Exception):
    pass


def plan(question: str) -> dict:
    asked = re.search(rf"(\d+(?:\.\d+)?) ({'|'.join(RUPEES_PER_UNIT)})", question)
    if not asked:
        raise UnclearQuestion(f"Give an amount in one of {', '.join(RUPEES_PER_UNIT)}, such as 1200 EUR.")
    return {"amount": float(asked[1]), "currency": asked[2]}


def summarise(total: float) -> str:
    return f"That comes to {total:,.2f} INR, fees included."


def answer(question: str) -> str:
    order = plan(question)
    rate = TOOLS["fx_rate"](order["currency"], "INR")
    bill = TOOLS["compute_total"](order["amount"], rate)
    return summarise(bill["total"])

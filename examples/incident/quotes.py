"""Quotes orders in rupees and mails each quote. The euro rate is upside down."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import whichspan

RUPEES_PER_UNIT = {"USD": Decimal("83.2"), "GBP": Decimal("105.9"), "CHF": Decimal("94.6")}
RUPEES_PER_UNIT["EUR"] = Decimal("0.0109")  # euros per rupee, where 91.8 is right


@dataclass
class Order:
    amount: Decimal
    currency: str


@whichspan.step
def plan(question: str) -> Order:
    asked = re.search(r"(\d+) ([A-Z]{3})", question)
    if not asked:
        raise ValueError("the question names no amount and currency")
    return Order(Decimal(asked[1]), asked[2])


@whichspan.tool
def fx_rate(base: str, quote: str) -> Decimal:
    return RUPEES_PER_UNIT[base]


@whichspan.tool
def compute_total(order: Order, rate: Decimal) -> Decimal:
    return (order.amount * rate).quantize(Decimal("0.01"))


@whichspan.tool(effect="send_email")
def send_quote(to: str, body: str) -> None:
    """A file stands in for the mail server."""
    with Path("sent.txt").open("a") as sent:
        sent.write(f"To {to}: {body}\n")


@whichspan.run(name="quote")
def answer(customer: str, question: str) -> str:
    order = plan(question)
    total = compute_total(order, fx_rate(order.currency, "INR"))
    reply = f"Your total is {total:,} INR."
    send_quote(customer, reply)
    return reply


if __name__ == "__main__":
    whichspan.instrument()
    for number, currency in enumerate(["USD", "GBP", "CHF"] * 4 + ["EUR"]):
        question = f"What is {900 + 25 * number} {currency} in rupees?"
        print(question, answer(f"customer{number}@example.com", question))

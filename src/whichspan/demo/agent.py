"""Quotes an order in rupees. Since an update, ``fx_rate`` has the euro rate upside down."""

import re
from typing import TypedDict

import whichspan

RUPEES_PER_UNIT = {"USD": 83.2, "GBP": 105.9, "CHF": 94.6, "EUR": 91.8}

_OTHER_CURRENCIES = ("USD", "GBP", "USD", "CHF")


class Order(TypedDict):
    amount: int
    currency: str


def questions() -> list[str]:
    """Twenty orders, of which numbers 3, 6, 9, 12, 15 and 18 are in euros."""
    currencies = [
        "EUR" if number and number % 3 == 0 else _OTHER_CURRENCIES[number % 4] for number in range(20)
    ]
    return [
        f"What is {1050 + 50 * number} {currency} in rupees?" for number, currency in enumerate(currencies)
    ]


@whichspan.step
def plan(question: str) -> Order:
    order = re.search(r"(\d+) ([A-Z]{3})", question)
    if order is None:
        raise ValueError("the question names no amount and currency")
    return {"amount": int(order[1]), "currency": order[2]}


@whichspan.tool
def fx_rate(base: str, quote: str) -> float:
    rate = RUPEES_PER_UNIT[base]
    return round(1 / rate, 4) if base == "EUR" else rate


@whichspan.tool
def compute_total(amount: float, rate: float) -> float:
    return round(amount * rate, 2)


@whichspan.step
def summarise(total: float) -> str:
    return f"Your total is {total:,.2f} INR."


@whichspan.run(name="quote")
def answer(question: str) -> str:
    order = plan(question)
    rate = fx_rate(order["currency"], "INR")
    return summarise(compute_total(order["amount"], rate))


def right_answer(question: str) -> str:
    _, _, amount, currency, *_ = question.split()
    return f"Your total is {int(amount) * RUPEES_PER_UNIT[currency]:,.2f} INR."

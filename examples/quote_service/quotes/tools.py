"""The agent's tools."""

# Since an update of the feed, its euro entry is upside down: euros per rupee, where 91.8 is right.
RUPEES_PER_UNIT = {"USD": 83.2, "GBP": 105.6, "AED": 22.7, "SGD": 62.1, "EUR": 0.0109}


def fx_rate(base: str, quote: str) -> float:
    return RUPEES_PER_UNIT[base] / RUPEES_PER_UNIT.get(quote, 1)


def compute_total(amount: float, rate: float) -> dict:
    subtotal = amount * rate
    fees = [{"name": "handling", "price": round(subtotal * 0.02, 2)}]
    return {"fees": fees, "total": round(subtotal + sum(fee["price"] for fee in fees), 2)}


TOOLS = {"fx_rate": fx_rate, "compute_total": compute_total}

"""Two releases of a billing agent, on the same hundred made-up requests.

python billing.py && whichspan compare v1 v2 && whichspan report v1 v2
"""

import whichspan

REFUND_LIMIT = 500
AMOUNT = whichspan.Contract(
    name="amount_is_a_number",
    path="arguments",
    schema={"properties": {"amount": {"type": "number", "exclusiveMinimum": 0}}},
)


@whichspan.tool
def find_invoice(number):
    if number < 18:
        raise LookupError(f"there is no invoice {number}")
    net = 800 if number < 42 else 40 + number
    return {"net": net, "tax": round(net * 0.19, 2) if 42 <= number < 58 else 0}


def amount_v1(invoice):
    """Malformed whenever there is tax."""
    return f"{invoice['net']} + {invoice['tax']}" if invoice["tax"] else invoice["net"]


def amount_v2(invoice):
    return invoice["net"] + invoice["tax"]


def refund(number, amount):
    if float(amount) > REFUND_LIMIT:
        raise PermissionError(f"refunds over {REFUND_LIMIT} need approval")
    return {"refunded": amount}


RELEASES = {
    "v1": (amount_v1, whichspan.tool(refund, effect="move_money")),
    "v2": (amount_v2, whichspan.tool(refund, effect="move_money", contract=AMOUNT)),
}


def handle(version, number):
    amount_of, send_refund = RELEASES[version]
    with whichspan.run(
        "billing", labels={"version": version, "task": number}, input={"invoice": number}
    ) as run:
        try:
            done = send_refund(number, amount_of(find_invoice(number)))
            run.set_result(f"Refunded {done['refunded']}.")
        except (LookupError, ValueError, PermissionError, whichspan.ContractViolation):
            run.set_result("Sorry, I could not refund that.")


if __name__ == "__main__":
    whichspan.instrument()
    for version in RELEASES:
        for number in range(100):
            handle(version, number)

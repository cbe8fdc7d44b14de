"""A support agent for "I can't log in", with five milestones, on a hundred made-up tickets.

python support.py && whichspan funnel
"""

import random

import whichspan

LOG_IN_WORDS = ("log in", "password", "locked out")


def tickets():
    """Each is what the customer wrote, turn by turn. An account's number stands for its circumstances."""
    unclear = [["Nothing works."]] * 5
    no_account = [["I can't log in."]] * 7
    numbered = [[f"I can't log in to account {number}."] for number in range(1, 88)]
    change_of_subject = [["I can't log in to account 88.", "Thanks. Now, where is my invoice?"]]
    everything = unclear + no_account + numbered + change_of_subject
    random.Random(0).shuffle(everything)
    return everything


@whichspan.step
def classify(message):
    return "log_in" if any(words in message for words in LOG_IN_WORDS) else "unknown"


@whichspan.step
def account_in(message):
    return next((int(word) for word in message.rstrip(".").split() if word.isdecimal()), None)


@whichspan.tool
def sign_in_events(account):
    if account <= 27:
        raise LookupError("the audit log has no accounts from before the migration")
    return {
        "reason": "wrong_password",
        "sso": account <= 48,
        "language": "de" if 48 < account <= 51 else "en",
    }


@whichspan.tool(effect="send_email")
def reset_password(account):
    return "reset link sent"


@whichspan.step
def explain(events, remedy):
    templates = {"en": f"You had mistyped your password, so we helped: {remedy}."}
    return templates.get(events["language"], "")


@whichspan.run(name="support")
def answer(message):
    if "invoice" in message:  # a change of subject, not a second attempt to log in
        return "Your invoices are under Billing."
    intent = classify(message)
    whichspan.milestone("intent_captured", passed=intent == "log_in")
    if intent != "log_in":
        return "Could you tell me more?"
    account = account_in(message)
    whichspan.milestone("information_gathered", passed=account is not None)
    if account is None:
        return "Which account is it?"
    try:
        events = sign_in_events(account)
    except LookupError:
        return "Please try again later."
    remedy = reset_password(account)
    # An account that signs in through its company has no password of ours to reset.
    whichspan.milestone("remedy_within_policy", passed=not events["sso"])
    return explain(events, remedy)


if __name__ == "__main__":
    whichspan.instrument()
    for number, turns in enumerate(tickets()):
        with whichspan.run("ticket", conversation=f"ticket-{number}"):
            for turn in turns:
                answer(turn)

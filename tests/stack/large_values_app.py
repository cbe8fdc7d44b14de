"""One run with a tool result of 5 MB and a prompt of 200 messages."""

import whichspan
from tests.support import tau

ROWS = 50_000


@whichspan.tool
def export_orders():
    rows = [{"id": number, "note": "fragile, this side up; " * 4} for number in range(ROWS)]
    return {"rows": rows, "total": 0.0109}


if __name__ == "__main__":
    whichspan.instrument()
    with whichspan.run("export"):
        export_orders()
    prompt = [{"role": "user", "content": f"Message {number}. " + "Go on. " * 150} for number in range(200)]
    reply = {"role": "assistant", "content": "That is all."}
    tau.play([{"task_id": 0, "trial": 0, "reward": 1, "traj": [*prompt, reply]}])
    assert whichspan.flush(timeout=120)

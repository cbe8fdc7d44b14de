"""Plays tau-bench's recorded airline runs through the real `openai` client and wrapped tools.

`play(load(data))` traces into whatever `whichspan.instrument()` has set up. As a program, under the
policy of the working directory: `python -m tests.support.tau DATA_FOLDER [HOW_MANY]`.
"""

import json
import sys
import threading
from contextlib import contextmanager
from contextvars import ContextVar
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import whichspan

_recorded_result = ContextVar("recorded_result")


def get_user_details(user_id):
    return _recorded_result.get()


def get_reservation_details(reservation_id):
    return _recorded_result.get()


def list_all_airports():
    return _recorded_result.get()


def search_direct_flight(origin, destination, date):
    return _recorded_result.get()


def search_onestop_flight(origin, destination, date):
    return _recorded_result.get()


def book_reservation(
    user_id,
    origin,
    destination,
    flight_type,
    cabin,
    flights,
    passengers,
    payment_methods,
    total_baggages,
    nonfree_baggages,
    insurance,
):
    return _recorded_result.get()


def cancel_reservation(reservation_id):
    return _recorded_result.get()


def update_reservation_flights(reservation_id, cabin, flights, payment_id):
    return _recorded_result.get()


def update_reservation_baggages(reservation_id, total_baggages, nonfree_baggages, payment_id):
    return _recorded_result.get()


def update_reservation_passengers(reservation_id, passengers):
    return _recorded_result.get()


def send_certificate(user_id, amount):
    return _recorded_result.get()


def calculate(expression):
    return _recorded_result.get()


def think(thought):
    return _recorded_result.get()


def transfer_to_human_agents(summary):
    return _recorded_result.get()


def load(data):
    """The 200 recordings, each with `task_id`, `trial`, `reward`, `info` and its messages in `traj`."""
    return json.loads((Path(data) / "tau-bench" / "gpt-4o-airline.json").read_bytes())


def conversation(recording):
    return f"task-{recording['task_id']}-trial-{recording['trial']}"


def tool_calls(recording):
    """Each call as (name, arguments, result). A result is text, which often holds JSON."""
    messages = recording["traj"]
    return [
        (call["function"]["name"], json.loads(call["function"]["arguments"]), messages[at + 1]["content"])
        for at, message in enumerate(messages)
        for call in message.get("tool_calls") or []
    ]


def play(recordings, **labels):
    """One run named `airline` for each recording, labelled with its `task`, `trial` and `reward`."""
    import openai

    names = {name for recording in recordings for name, _, _ in tool_calls(recording)}
    tools = {name: whichspan.tool(globals()[name]) for name in names}
    with model_server(recordings) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        for recording in recordings:
            known = {"task": recording["task_id"], "trial": recording["trial"], "reward": recording["reward"]}
            with whichspan.run("airline", conversation=conversation(recording), labels=known | labels):
                _converse(client, tools, recording)


def _converse(client, tools, recording):
    messages = []
    for recorded in recording["traj"]:
        if recorded["role"] == "assistant":
            completion = client.chat.completions.create(
                model="gpt-4o", messages=messages, extra_headers={"Recording": conversation(recording)}
            )
            messages.append(completion.choices[0].message.to_dict())
        elif recorded["role"] == "tool":
            [call] = messages[-1]["tool_calls"]
            _recorded_result.set(recorded["content"])
            result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        else:
            messages.append(recorded)


@contextmanager
def model_server(recordings):
    """Answers a chat request with the recording's next message. The recordings hold no token counts."""
    messages = {conversation(recording): recording["traj"] for recording in recordings}

    class Model(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            turn = len(request["messages"])
            reply = messages[self.headers["Recording"]][turn]
            finish_reason = "tool_calls" if reply.get("tool_calls") else "stop"
            completion = {
                "id": f"chatcmpl-{self.headers['Recording']}-{turn}",
                "object": "chat.completion",
                "created": 0,
                "model": request["model"],
                "choices": [{"index": 0, "message": reply, "finish_reason": finish_reason}],
            }
            body = json.dumps(completion).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


if __name__ == "__main__":
    whichspan.instrument()
    play(load(sys.argv[1])[: int(sys.argv[2]) if sys.argv[2:] else None])
    sys.exit(0 if whichspan.flush(timeout=120) else "Some spans were neither delivered nor stored.")

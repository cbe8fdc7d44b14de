"""The judge against a real small model, on the tau-bench runs.

python -m benchmarks.judge [RUNS]

The model runs on this machine, in an environment of its own. The truth is not anyone's opinion: it is the
benchmark's own grade, and whether the agent called its hand-over tool.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MODEL = "google/flan-t5-base"
RUBRICS = {
    "handed_over": "Was the user transferred to a human agent?",
    "solved": "Did the agent do what the user needed, correctly?",
}


def serve():
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForSeq2SeqLM.from_pretrained(MODEL)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = tokenizer(
                "\n\n".join(each["content"] for each in request["messages"]), return_tensors="pt"
            )
            reply = tokenizer.decode(model.generate(**prompt, max_new_tokens=5)[0], skip_special_tokens=True)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


def main(count):
    from benchmarks.peers.environments import environment_with
    from whichspan.evaluate.agreement import Agreement
    from whichspan.evaluate.judge import Judge
    from whichspan.policy import load_policy
    from whichspan.runs.sources import open_source

    recordings = Path(os.environ["WHICHSPAN_TEST_DATA"]) / "tau-bench" / "gpt-4o-airline.json"
    python = environment_with("judge-model", ["torch", "transformers"])
    quiet = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([python, "-P", __file__, "serve"], stdout=subprocess.PIPE, env=quiet) as server,
    ):
        try:
            os.chdir(folder)
            where = {"model": MODEL, "base_url": f"http://127.0.0.1:{int(server.stdout.readline())}"}
            limits = {"concurrency": 1, "max_characters": 1400, "timeout": "5m"}
            judges = [{"name": name, "rubric": rubric, **where, **limits} for name, rubric in RUBRICS.items()]
            policy = load_policy({"judge": judges})
            source = open_source(str(recordings), policy)
            runs = list(itertools.islice(source.runs(), count))
            for name in RUBRICS:
                with Judge(policy, name, source) as judge:
                    verdicts = judge.verdicts(runs)
                truths = [
                    run.labels["reward"] == 1
                    if name == "solved"
                    else bool(run.named("transfer_to_human_agents"))
                    for run in runs
                ]
                found = Agreement.between(zip((verdicts[run.trace_id] for run in runs), truths, strict=True))
                said = Counter(verdicts.values())
                baseline = max(Counter(truths).values()) / len(truths)
                print(
                    f"{name}: true of {sum(truths)}; the judge said yes {said[True]}, no {said[False]}, "
                    f"unknown {said[None]}; the commoner answer alone agrees {baseline:.2f}; {found!r}",
                    flush=True,
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main(int(sys.argv[1]) if sys.argv[1:] else 50)

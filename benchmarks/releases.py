"""``funnel``, ``compare`` and ``report`` over 10,000 and 100,000 runs: python -m benchmarks.releases"""

import os
import random
import subprocess
import sys
import tempfile

import whichspan

COMMANDS = (["funnel"], ["compare", "v1", "v2"], ["report", "v1", "v2"])
POLICY = """
[[milestone]]
name = "understood"
[[milestone]]
name = "priced"
tool = "fx_rate"
min = 1
[[milestone]]
name = "answered"
[[tag]]
name = "inverted"
tool = "fx_rate"
max = 1
"""


def record(runs):
    chance = random.Random(0)
    fx_rate = whichspan.tool(
        lambda base: 0.0109 if chance.random() < 0.2 else chance.uniform(80, 99), name="fx_rate"
    )
    summarise = whichspan.step(lambda total: f"Your total is {total:.2f} INR.", name="summarise")
    whichspan.instrument(announce=False)
    for number in range(runs):
        with whichspan.run("quote", labels={"version": f"v{1 + number % 2}", "task": number // 8}):
            whichspan.milestone("understood", chance.random() < 0.9)
            summarise(100 * fx_rate("EUR"))
            whichspan.milestone("answered", chance.random() < 0.9)
    whichspan.uninstrument(timeout=60)


def cost(command):
    """Seconds of CPU, and megabytes at the peak."""
    child = subprocess.Popen(
        [sys.executable, "-m", "whichspan", *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main():
    figures = []
    for runs in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            with open("whichspan.toml", "w") as policy:
                policy.write(POLICY)
            record(runs)
            cost(["runs"])  # builds the index
            figures.append([cost(command) for command in COMMANDS])
    print("| Command | 10,000 runs | 100,000 runs | Growth |\n|---|---|---|---|")
    for command, small, large in zip(COMMANDS, *figures, strict=True):
        sizes = " | ".join(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large))
        print(f"| `{command[0]}` | {sizes} | {large[0] / small[0]:.1f} times the CPU |")


if __name__ == "__main__":
    main()

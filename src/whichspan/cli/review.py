import sys
from collections import Counter
from typing import Annotated

import typer

from whichspan.cli import options, terminal
from whichspan.cli.show import Page, print_heading
from whichspan.cli.terminal import Styled, one_line, say
from whichspan.cli.wording import plural
from whichspan.errors import InputError
from whichspan.evaluate.notes import Notebook
from whichspan.evaluate.review import read_line, representative_sample
from whichspan.policy import load_policy
from whichspan.runs.model import Run

_KEYS = "Type a note with #tags, or just Enter if the run is fine.  s skip  m whole values  u undo  q quit"


def command(
    count: Annotated[int, typer.Option("--count", "-n", min=1, metavar="N", help="How many runs.")] = 20,
    seed: Annotated[
        int | None, typer.Option("--seed", metavar="N", help="To draw the same sample again.")
    ] = None,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    name: options.Name = None,
    labels: options.Labels = None,
    status: options.StatusFilter = None,
    policy_file: options.PolicyFile = None,
) -> None:
    """Read a representative sample of runs one by one, adding notes and tags. Each is saved as you go."""
    policy = load_policy(policy_file)
    notebook, source = Notebook.of(policy), options.open_runs(where, policy)
    query = options.make_query(service, since, None, labels, name=name, status=status)
    before = set(notebook.reviewed())
    runs = representative_sample(source.runs(query), count, before, seed)
    if not runs:
        options.say_searched(source, query)
        terminal.note(Styled("There is no run left to review.", "bold"))
        raise typer.Exit(1)
    if sys.stdin.isatty():
        import readline  # noqa: F401 - gives input() its line editing

    position = 0
    while position < len(runs):
        say(Styled(f"\n── {position + 1} of {len(runs)} " + "─" * 40, "dim"))
        key = _review(runs[position], notebook)
        if key == "q":
            break
        position = max(position - 1, 0) if key == "u" else position + 1
        if key == "u":
            notebook.forget_review(runs[position].trace_id)
    reviewed = plural(len(notebook.reviewed().keys() - before), "run")
    say(f"\nReviewed {reviewed}; the notes are in {notebook.file}.")


def _review(run: Run, notebook: Notebook) -> str:
    print_heading(run)
    Page(run, whole=False).print_tree(False)
    tags = list(Counter(each.tag for each in notebook.entries if each.tag and each.by == "person"))
    say()
    if tags:
        say(*(Styled(f"#{number} {one_line(tag)}  ", "cyan") for number, tag in enumerate(tags, 1)))
    say(Styled(_KEYS, "dim"))
    while True:
        try:
            line = (options.typed(input("> ")) or "").strip()
            if line == "m":
                Page(run, whole=True).print_tree(True)
                continue
            if line not in ("s", "u", "q"):
                notebook.add(read_line(line, run, tags))
            return line
        except (EOFError, KeyboardInterrupt):
            return "q"
        except InputError as error:
            terminal.error(str(error))

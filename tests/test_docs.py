"""The manual's examples run, its commands exist, and its links lead somewhere."""

import functools
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from tests.support.cli import whichspan
from tests.support.providers import Provider, says
from tests.support.tracing import execute, write
from whichspan.policy import load_policy

CHECKOUT = Path(__file__).parents[1]
PAGES = [
    CHECKOUT / "README.md",
    *sorted(CHECKOUT.glob("docs/*.md")),
    *sorted(CHECKOUT.glob("examples/*/README.md")),
]
BLOCK = re.compile(r"(<!-- fragment -->\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    found = BLOCK.findall(page.read_text())
    return [text for is_fragment, language, text in found if language in languages and not is_fragment]


def pages_with(*languages):
    wanted = [page for page in PAGES if not languages or blocks(page, *languages)]
    return pytest.mark.parametrize("page", wanted, ids=lambda page: str(page.relative_to(CHECKOUT)))


@pages_with("python")
def test_python_examples_run(page):
    write({"example.py": "\n".join(blocks(page, "python"))})
    with Provider(says("Done.")) as provider:
        done = execute(
            "python",
            "example.py",
            OPENAI_BASE_URL=f"{provider.url}/v1",
            ANTHROPIC_BASE_URL=provider.url,
            OPENAI_API_KEY="none",
            ANTHROPIC_API_KEY="none",
        )
    assert done.returncode == 0, done.stderr


@pages_with("toml")
def test_policy_examples_load(page):
    for text in blocks(page, "toml"):
        assert load_policy(tomllib.loads(text)).from_argument


@functools.cache
def usage(*words):
    answer = whichspan(*words, "--help")
    return answer.stdout if answer.status == 0 else ""


@pages_with("sh", "console")
def test_commands_and_their_options_exist(page):
    text = "\n".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?(?:\w+=\S+ )*whichspan ([a-z].*)", text, re.MULTILINE):
        words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        described = usage(words[0])
        assert described, line
        if words[1:] and re.search(
            rf"^  {re.escape(words[1])}\s", described.partition("Commands:")[2], re.MULTILINE
        ):
            described = usage(*words[:2])
        elif "Commands:" in described:
            described += usage(words[0], "run")
        options = [] if words[0] == "run" else [word for word in words if word.startswith("--")]
        assert all(re.search(rf"{option.partition('=')[0]}\b", described) for option in options), line


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages_with()
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in CHECKOUT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []

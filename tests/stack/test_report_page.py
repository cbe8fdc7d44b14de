"""The report, in a real browser."""

from pathlib import Path

import pytest

from tests.support.cli import whichspan
from tests.support.runs import make_run, store_runs, tool

HOSTILE = '<img src="x" onerror="document.title=1"></details><script>document.title=1</script>'


@pytest.fixture
def report(page):
    failing = make_run(
        tool("fx_rate", {"note": HOSTILE}, 0.0109, violation="min"),
        name=HOSTILE,
        labels={"version": "v2"},
        milestones={"asked": True, HOSTILE: False},
    )
    passing = [
        make_run(labels={"version": v}, milestones={"asked": True, HOSTILE: True}) for v in ("v1", "v2")
    ]
    store_runs([failing, *passing])
    whichspan("tag", "add", failing.trace_id, "<b>", "--note", HOSTILE)
    assert whichspan("report", "v1", "v2").status == 0
    page.asked_for = []
    page.on("request", lambda request: page.asked_for.append(request.url))
    page.goto(Path("whichspan-report.html").absolute().as_uri())
    page.failing = failing
    return page


def test_it_loads_nothing_and_shows_recorded_text_as_text(report):
    assert len(report.asked_for) == 1
    assert report.title() == "whichspan: v1 → v2"
    assert report.locator("img, script, b").count() == 0
    assert HOSTILE in report.inner_text("summary")


def test_a_failing_run_opens_to_its_steps_and_links_to_its_span(report):
    assert not report.get_by_text("0.0109").is_visible()
    report.click("summary")
    assert report.get_by_text("0.0109").is_visible()
    link = report.get_by_role("link", name="Open in Jaeger").get_attribute("href")
    assert link.endswith(f"/trace/{report.failing.trace_id}?uiFind={report.failing.tools[0].span_id}")


def test_the_funnels_bars_are_to_scale(report):
    base, candidate = (
        bar.bounding_box()["width"] for bar in report.locator(".stage").last.locator("i").all()
    )
    assert candidate == pytest.approx(base / 2, rel=0.02)


CONTRAST = """() => {
  const light = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => v / 255)
      .map(v => v <= 0.04 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const card = light(getComputedStyle(document.querySelector("section")).backgroundColor);
  const inks = [...document.querySelectorAll("section *")].map(each => light(getComputedStyle(each).color));
  return [card, Math.min(...inks.map(ink => Math.max(ink / card, card / ink)))];
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_contrast_in_light_and_dark(report, scheme):
    report.emulate_media(color_scheme=scheme)
    background, least_contrast = report.evaluate(CONTRAST)
    assert (background > 0.5) == (scheme == "light")
    assert least_contrast >= 4.5

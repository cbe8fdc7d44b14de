"""A service that never imports whichspan, from its requests to the span in Jaeger's UI.

Set WHICHSPAN_TEST_SCREENSHOTS to the full path of docs/images to take the docs' screenshots again.
"""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.cli import whichspan

from .programs import Collector, Jaeger
from .quote_service import EXAMPLE, QuoteService

expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def quotes_jaeger(tmp_path_factory):
    """A Jaeger that holds twenty runs of the service, and nothing else."""
    folder = tmp_path_factory.mktemp("quotes")
    with Jaeger(folder / "jaeger") as jaeger, Collector(folder / "collector", jaeger) as collector:
        with QuoteService(folder / "app", collector.http_endpoint) as app:
            app.ask_twenty()
            jaeger.wait_for("quotes", 100)
        yield jaeger


def euro_traces(jaeger):
    """Picked by their question, so not by any tag under test."""
    plans = [span for span in jaeger.spans("quotes") if span.name == "step plan"]
    traces = {span.trace_id for span in plans if "EUR" in span.tags["whichspan.input"]}
    assert len(traces) == 6
    return traces


def listed_traces(page):
    results = page.locator(".ResultItem")
    expect(results.first).to_be_visible()
    links = [result.locator("a").first.get_attribute("href") for result in results.all()]
    return {re.search(r"/trace/(\w+)", link)[1].zfill(32) for link in links}


def open_violations(page):
    page.get_by_text("Violations", exact=True).hover()
    page.get_by_role("link", name="quotes", exact=True).click()


def first_link(outcome):
    return re.search(r"http://\S+/trace/\S+", outcome.stdout)[0]


def screenshot(page, name):
    if folder := os.environ.get("WHICHSPAN_TEST_SCREENSHOTS"):
        no_icon_font = (
            ".anticon::before, .ant-select-arrow::before { visibility: hidden }"  # it is on the web
        )
        page.screenshot(path=Path(folder) / name, animations="disabled", style=no_icon_font)


def test_the_service_does_not_import_whichspan():
    sources = [path.read_text() for path in EXAMPLE.rglob("*.py")]

    assert len(sources) == 4
    assert not any(re.search(r"(import|from) (whichspan|opentelemetry)", text) for text in sources)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_request_becomes_one_run_in_jaeger(tmp_path, collector, jaeger, service, protocol):
    endpoint = collector.grpc_endpoint if protocol == "grpc" else collector.http_endpoint
    settings = {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "OTEL_SERVICE_NAME": service}
    with QuoteService(tmp_path, endpoint, **settings) as app:
        assert app.ask("1200 EUR") == "That comes to 13.34 INR, fees included."
        spans = {span.name: span for span in jaeger.wait_for(service, 5)}

    assert set(spans) == {
        "invoke_workflow answer",
        "step plan",
        "execute_tool fx_rate",
        "execute_tool compute_total",
        "step summarise",
    }
    assert len({span.trace_id for span in spans.values()}) == 1
    assert spans["execute_tool fx_rate"].tags["whichspan.result"] == "0.0109"
    assert spans["execute_tool compute_total"].tags["whichspan.result.fees[0].price"] == "0.26"
    assert [name for name, span in spans.items() if span.tags.get("error")] == ["execute_tool fx_rate"]


def test_the_tag_box_finds_the_euro_runs_and_the_violating_span_is_red(quotes_jaeger, page):
    page.goto(quotes_jaeger.url)
    page.get_by_text("Select A Service").click()
    page.get_by_text("quotes", exact=True).last.click()
    page.locator('input[placeholder*="error=true"]').press_sequentially("whichspan.result=0.0109")
    page.get_by_role("button", name="Find Traces").click()

    assert listed_traces(page) == euro_traces(quotes_jaeger)
    screenshot(page, "jaeger-search.png")

    page.locator(".ResultItem a").first.click()
    expect(page.locator(".span-name")).to_have_count(5)
    marked = page.locator(".span-name", has=page.locator(".SpanBarRow--errorIcon"))
    expect(marked).to_have_count(1)
    expect(marked).to_contain_text("execute_tool fx_rate")
    colour = marked.locator(".SpanBarRow--errorIcon").evaluate(
        "icon => getComputedStyle(icon).backgroundColor"
    )
    red, green, blue = map(int, re.findall(r"\d+", colour))
    assert red > 200 > 2 * max(green, blue)

    marked.click()
    page.locator(".AccordianKeyValues--header", has_text="Tags").click()
    expect(page.locator(".KeyValueTable--keyColumn").first).to_contain_text("whichspan.violation")
    screenshot(page, "jaeger-violation.png")


def test_the_violations_menu_lists_the_euro_runs(quotes_jaeger, page):
    page.goto(quotes_jaeger.url)
    open_violations(page)

    assert listed_traces(page) == euro_traces(quotes_jaeger)


def test_find_names_the_tool_and_its_link_opens_that_span(quotes_jaeger, page):
    found = whichspan("find", "0.0109", "--from", quotes_jaeger.url, "--json").json
    origins = [match for match in found if match["role"] == "origin"]
    assert {match["name"] for match in origins} == {"fx_rate"}
    assert {match["trace_id"] for match in origins} == euro_traces(quotes_jaeger)
    assert {match["name"] for match in found if match["role"] == "carried"} == {"compute_total"}

    page.goto(first_link(whichspan("find", "0.0109", "--from", quotes_jaeger.url)))

    opened = page.locator(".span-row.is-expanded")
    expect(opened).to_have_count(1)
    expect(opened).to_contain_text("execute_tool fx_rate")
    expect(page.locator(".detail-row")).to_contain_text(origins[0]["span_id"])


def test_links_and_the_menu_work_under_a_base_path(tmp_path, page):
    with (
        Jaeger(tmp_path / "jaeger", base_path="/tools/jaeger") as jaeger,
        Collector(tmp_path / "collector", jaeger) as collector,
        QuoteService(tmp_path / "app", collector.http_endpoint) as app,
    ):
        app.ask_twenty()
        jaeger.wait_for("quotes", 100)

        page.goto(first_link(whichspan("find", "0.0109", "--from", jaeger.url)))
        expect(page.locator(".span-row.is-expanded")).to_contain_text("execute_tool fx_rate")
        open_violations(page)

        assert listed_traces(page) == euro_traces(jaeger)


def test_the_runs_survive_a_jaeger_restart(quotes_jaeger):
    before = whichspan("find", "0.0109", "--from", quotes_jaeger.url, "--json").json

    quotes_jaeger.restart()

    assert whichspan("find", "0.0109", "--from", quotes_jaeger.url, "--json").json == before
    assert len(before) == 12

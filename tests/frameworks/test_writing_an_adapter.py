import re
import tomllib
from pathlib import Path

from tests.support.tracing import execute, stored_runs, write
from whichspan import adapter

PAGE = (Path(__file__).parents[2] / "docs" / "writing-an-adapter.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_example_is_found_by_its_entry_point_and_blocks_the_value():
    ((group, entries),) = tomllib.loads(*blocks("toml"))["project"]["entry-points"].items()
    listed = "".join(f"{name} = {function}\n" for name, function in entries.items())
    write({code.split()[1]: code for code in blocks("python")})
    write(
        {
            "toolbox_adapter-1.dist-info/METADATA": "Name: toolbox-adapter\nVersion: 1\n",
            "toolbox_adapter-1.dist-info/entry_points.txt": f"[{group}]\n{listed}",
        }
    )

    assert [execute("python", "app.py").stdout] == blocks("text")
    (run,) = stored_runs()
    (tool,) = run.tools
    assert (tool.arguments, tool.result, tool.call_id) == ({"base": "EUR", "quote": "INR"}, 0.0109, "call_1")
    assert execute("python", "app.py", WHICHSPAN_DISABLED_ADAPTERS="toolbox_adapter").stdout == "0.0109\n"


def test_the_page_names_everything_that_is_public():
    assert [name for name in adapter.__all__ if name.lower() not in PAGE.lower()] == []

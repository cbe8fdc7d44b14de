"""Values far over any limit appear in Jaeger, cut and marked."""

import json
import os
import subprocess
import sys

from whichspan import attributes

from .large_values_app import export_orders
from .programs import PROJECT


def test_a_5_megabyte_result_and_a_200_message_prompt_appear(collector, jaeger, service):
    assert len(json.dumps(export_orders())) > 5_000_000
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_endpoint, "OTEL_SERVICE_NAME": service}

    subprocess.run(
        [sys.executable, "-m", "tests.stack.large_values_app"],
        env={**os.environ, **settings, "PYTHONPATH": str(PROJECT)},
        check=True,
    )

    spans = {span.name: span.tags for span in jaeger.wait_for(service, 4)}
    tool, chat = spans["execute_tool export_orders"], spans["chat gpt-4o"]
    for tags, key in (tool, attributes.TOOL_RESULT), (chat, attributes.INPUT_MESSAGES):
        assert tags[attributes.CUT] == key
        assert "[cut:" in tags[key]
        assert 16_000 < len(tags[key].encode()) <= 32_768
    result = json.loads(tool[attributes.TOOL_RESULT])
    assert (result["rows"][7]["id"], result["total"]) == (7, 0.0109)
    assert tool["whichspan.result.rows[7].id"] == "7"
    assert tool["whichspan.result.total"] == "0.0109"
    assert "Message 199." in json.dumps(json.loads(chat[attributes.INPUT_MESSAGES])[-1])
    assert "That is all." in chat[attributes.OUTPUT_MESSAGES]

import json
import ssl

import jsonschema
import pytest

from whichspan import attributes as names

_SCHEMAS = {
    names.INPUT_MESSAGES: "input-messages",
    names.OUTPUT_MESSAGES: "output-messages",
    names.SYSTEM_INSTRUCTIONS: "system-instructions",
    names.TOOL_DEFINITIONS: "tool-definitions",
}
_OWN_FORMS = {
    "text": "TextPart",
    "reasoning": "ReasoningPart",
    "tool_call": "ToolCallRequestPart",
    "tool_call_response": "ToolCallResponsePart",
    "server_tool_call": "ServerToolCallPart",
    "server_tool_call_response": "ServerToolCallResponsePart",
    "blob": "BlobPart",
    "uri": "UriPart",
    "file": "FilePart",
}


@pytest.fixture(scope="session")
def check_schemas(data):
    """The schemas accept any part as a generic one, so each known kind is held to its own form as well."""
    folder = data / "semconv-schemas"
    schemas = {
        key: json.loads((folder / f"gen-ai-{name}.json").read_text()) for key, name in _SCHEMAS.items()
    }
    forms = schemas[names.INPUT_MESSAGES]["$defs"]

    def check(attributes):
        for key in schemas.keys() & attributes.keys():
            value = json.loads(attributes[key])
            jsonschema.Draft202012Validator(schemas[key]).validate(value)
            for part in (part for item in value for part in item.get("parts", ())):
                if form := _OWN_FORMS.get(part["type"]):
                    jsonschema.Draft202012Validator({"$ref": f"#/$defs/{form}", "$defs": forms}).validate(
                        part
                    )

    return check


@pytest.fixture(autouse=True)
def _no_certificates(monkeypatch):
    """Nothing here uses TLS, and loading them for each new client would take most of these tests' time."""
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda _: None)

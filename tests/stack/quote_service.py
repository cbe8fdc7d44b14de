"""The example service, started as its README says."""

import json
import sys
from pathlib import Path
from urllib.parse import urlencode

from .programs import PROJECT
from .servers import Server, fetch, free_port

EXAMPLE = PROJECT / "examples" / "quote_service"
SPANS_OF_A_RUN = ["answer", "plan", "fx_rate", "compute_total", "summarise"]


class QuoteService(Server):
    def __init__(self, folder, endpoint, **environment):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        programs = Path(sys.executable).parent
        uvicorn = [programs / "uvicorn", "quotes.app:app", f"--app-dir={EXAMPLE}", f"--port={port}"]
        super().__init__(
            [programs / "whichspan", "run", *uvicorn, "--no-access-log"],
            folder,
            f"{self.url}/openapi.json",
            {
                "WHICHSPAN_POLICY": str(EXAMPLE / "whichspan.toml"),
                "WHICHSPAN_DIR": str(folder / ".whichspan"),
                "WHICHSPAN_STRICT": "1",
                "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
                **environment,
            },
        )

    def ask(self, question):
        return json.loads(fetch(f"{self.url}/quote?{urlencode({'question': question})}"))["answer"]

    def ask_twenty(self):
        """Six of them are in euros."""
        for number in range(20):
            currency = "EUR" if number and number % 3 == 0 else ["USD", "GBP", "AED", "SGD"][number % 4]
            self.ask(f"What is {1200 + 10 * number} {currency} in rupees?")

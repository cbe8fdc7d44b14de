"""From a finished span to an OTLP endpoint and the local store. ``docs/delivery.md`` has the promises."""

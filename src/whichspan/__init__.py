"""OpenTelemetry tracing for AI agents."""

"""One thin adapter for each model SDK and agent framework, found by entry point."""

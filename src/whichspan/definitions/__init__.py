"""``[instrument]``: wraps the app's functions as they are defined, so that no reference to them escapes."""

"""The life of one call: from a wrapped function to a span."""

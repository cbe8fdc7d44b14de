"""The local store: batches of spans in SQLite, whole values, and what still waits for an endpoint."""

"""Recorded runs, read into one model from the local store, Jaeger and trace files."""

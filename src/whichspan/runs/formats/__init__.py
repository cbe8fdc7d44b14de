"""One reader for each way that spans are written down."""

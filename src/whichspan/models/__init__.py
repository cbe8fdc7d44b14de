"""Model calls: one record for every provider, and the one engine that turns it into a span."""

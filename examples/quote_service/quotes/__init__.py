"""A quote service that knows nothing of whichspan."""

"""``init`` and ``doctor``: setting a project up, and seeing that it is."""

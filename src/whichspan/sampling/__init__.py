"""Which runs are exported: the decision at the start, and the reasons to keep a run anyway."""

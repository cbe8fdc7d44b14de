"""Questions about recorded runs: find, why, diff and learn."""

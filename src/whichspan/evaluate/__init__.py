"""Judging many runs: milestones and funnels, notes and tags, and one release against another."""

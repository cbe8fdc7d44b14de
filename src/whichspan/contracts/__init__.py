"""Contracts: their rules, the one evaluator, and the span processor."""

"""Reads the local store, through an index that can always be made again."""

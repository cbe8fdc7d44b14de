"""A quote agent with one wrong tool, and the story of finding it."""

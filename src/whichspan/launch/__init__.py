"""Starting a program with whichspan on, without editing it."""

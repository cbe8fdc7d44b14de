"""Values as whichspan records them: snapshots, paths, canonical text and markers."""

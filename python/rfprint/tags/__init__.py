"""EPC Gen2 tags: reading them, enrolling them, and telling them from clones."""

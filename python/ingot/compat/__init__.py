"""Other projects' discontinued interfaces, kept working on top of Ingot."""

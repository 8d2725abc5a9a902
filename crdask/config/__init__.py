"""The options of every command, and job files."""

"""The format of a run, and of an exported model."""

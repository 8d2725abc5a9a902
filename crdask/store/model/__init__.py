"""An exported model's folder: its metadata and its arrays."""

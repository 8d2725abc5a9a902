"""The candidates that are used when the user names none."""

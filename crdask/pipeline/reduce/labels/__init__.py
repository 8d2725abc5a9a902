"""What a run says of its labels: whether more would help, and which seem to be wrong."""

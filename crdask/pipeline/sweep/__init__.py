"""The sweep: read, plan, compute the blocks that are missing, and call the reducer."""

"""The reducer: from stored scores to blends, a choice and tables. It reads only the store."""

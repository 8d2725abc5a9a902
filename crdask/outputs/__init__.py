"""What people read: CSV files, the summary, maps, names and sentences."""

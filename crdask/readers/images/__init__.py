"""Images, from files or in memory, as samples of one size."""

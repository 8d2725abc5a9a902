"""What the commands print: lines, tables of results, and the command to run next."""

"""The report's longer texts: advice, the meanings of terms, and a paragraph for a paper."""

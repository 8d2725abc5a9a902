"""Finding near copies: samples far closer to each other than to anything else.

The search has these limits:

- It does not find crops, large shifts, or turns by other angles than quarter turns.
- It does not take video frames for copies if each correlates with the next by 0.9 or less.
- It cannot tell a class of only two long clips from a class with two modes.
- It compares flat rows of pixels as a table's rows, and so overlooks some blurred copies.
- It does not search the pixels of a scene, which are kept apart by holding out regions.
- It may group a few rows needlessly if a table's columns are extremely skewed or mostly empty.
- In a file of millions of rows, it notices copies only if they are common or lie near each other,
  because a quick test on some of the rows decides whether to search.
"""

"""Readers of files that hold named arrays.

The modules in `formats` list a file's arrays as `Variable` objects. `sample_search` and
`label_search` choose the samples and the labels among them, and `containers` builds the result.
The other modules deal with scenes: their axes, bands, grids and maps.
"""

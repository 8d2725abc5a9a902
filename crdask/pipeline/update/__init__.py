"""Adding samples to a model, correcting its labels, and removing classes from it.

An update has these limits:

- What was settled when the training files were read stays as it is: the size of the images, which
  columns are features, and the subjects.
- A validation file's samples are not in the model unless the sweep had `--refit`. Learning the
  model again cross-fits on the training samples instead.
- After a small addition, a class with far fewer samples than the others is found less often than
  after a fresh fit, which would learn its intercept.
- After a small addition of a class, the check for unfamiliar scores is off until the model is
  learned again.
"""

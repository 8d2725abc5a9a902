"""Looking into a fitted model: explanations, open-set rejection, importance and range checks."""

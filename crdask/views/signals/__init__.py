"""The views of signals: samples that have one or more channels over an ordered axis."""

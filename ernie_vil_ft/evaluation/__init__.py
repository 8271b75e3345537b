"""From a split to scores: what a model has seen, its calibration, and the verdict against a baseline."""

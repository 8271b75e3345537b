"""Scoring and prediction with a model."""

"""Puts a head into a model with no training step: into its text pooler, and into an update of it."""

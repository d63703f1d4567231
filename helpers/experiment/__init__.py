"""A table to checked arrays: treatment, outcome, features and units."""

from helpers.experiment.experiment import Experiment

__all__ = ["Experiment"]

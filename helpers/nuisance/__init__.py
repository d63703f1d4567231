"""Cross-fitted outcome and propensity models, and the doubly robust scores made from them."""

from helpers.nuisance.nuisances import Nuisances, score_formula
from helpers.nuisance.scores import doubly_robust_scores

__all__ = ["Nuisances", "doubly_robust_scores", "score_formula"]

"""Regressions, cross-fitted: the default, and the reader's own. Arrays go in and come out."""

"""Classifiers and regressors: training them, and measuring them for their claims."""

"""Chest X-ray intake, quality gate, classifier and heat map."""

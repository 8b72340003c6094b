"""Field quality, candidates, features and bacillus detectors."""

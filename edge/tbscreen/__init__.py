"""An offline tuberculosis screening station."""

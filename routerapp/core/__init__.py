"""What every layer speaks: JSON, errors, limits, text and masking. No Django."""

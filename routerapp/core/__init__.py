"""What every layer uses: JSON, errors, limits, text and masking. No Django."""

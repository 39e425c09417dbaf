"""Code mode: a model's Python script, whose calls take the same path as any other."""

"""Rules: their pages and templates, and what they leave a person able to use."""

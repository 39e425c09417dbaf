"""What happened: changes, calls and usage."""

"""Clients: their requests, sessions, standing streams and the questions put to them."""

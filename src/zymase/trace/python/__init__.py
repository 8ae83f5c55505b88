"""Interprets Python functions from their source."""

"""Cuts nests and loops into tasks for the thread pool."""

"""Joins the stages: the public transforms, the choice of engine, and the cache of compiled code."""

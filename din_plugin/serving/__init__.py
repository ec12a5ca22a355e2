"""Ranking, export and matching."""

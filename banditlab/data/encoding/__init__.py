"""Fitted columns, which turn cells into features."""

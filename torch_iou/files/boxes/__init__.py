"""Boxes on disk: a reader for each format, joining two sides by name, and scoring them."""

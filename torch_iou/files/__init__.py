"""Scoring folders and label files. Nothing here imports torch."""

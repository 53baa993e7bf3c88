"""Masks on disk: decoding them, settling what their values mean, and scoring them."""

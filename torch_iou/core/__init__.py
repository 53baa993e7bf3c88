"""What the options mean, which inputs are accepted, and how counts become reports. Nothing here imports torch."""

"""What templates read and produce, worked out before anything runs."""

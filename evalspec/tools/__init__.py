"""What agents can call, and the source code that tools and metrics read."""

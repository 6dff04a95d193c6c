"""One report model, and the ways to print it."""

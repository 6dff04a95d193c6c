"""The parts of a `tables` environment: its rows, their types, and its tools."""

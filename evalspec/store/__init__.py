"""Where results live: journals while they are written, one DuckDB file afterwards."""

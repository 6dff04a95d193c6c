"""Other tools' logs as traces. Each format is one module with a function marked `@importer`."""

"""A bundled plugin for agents that read code: a source index, two metrics and an MCP server."""

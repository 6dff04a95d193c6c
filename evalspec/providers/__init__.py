"""One chat interface over litellm, direct HTTP and an embedded model."""

"""Where untrusted code runs: under bubblewrap, or in a container."""

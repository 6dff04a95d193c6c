# Fixed: a conflict is whom a specialist says that it rebuts, in whatever words.
scenarios: data/decisions.jsonl
agents:
  council:
    python: agents:debate
    request: {decision: "{{ scenario.decision }}"}
metrics:
  conflicts:
    use: distinct_pairs
    with: {edges: "{{ output.rebuts }}"}
    range: [0, 6]   # the pairs among four specialists
    better: neither

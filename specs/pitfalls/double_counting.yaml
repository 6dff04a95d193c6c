# A mutual rebuttal is counted from both sides. The `range` says how many pairs there can be, and
# the count passes it. Caught by `unscored`.
scenarios: data/decisions.jsonl
agents:
  council:
    python: agents:debate
    request: {decision: "{{ scenario.decision }}"}
metrics:
  conflicts:
    value: "{{ output.rebuts | flatten | length }}"
    range: [0, 6]   # the pairs among four specialists
    better: neither

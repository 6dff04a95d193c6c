# The agent answers differently each time, and one answer per scenario is taken as what it does.
# Caught by `single-sample`, a note.
scenarios: data/sums.jsonl
repeats: 1
agents:
  solver:
    python: agents:solve
    request: {sum: "{{ scenario.sum }}", repeat: "{{ trial.repeat }}"}
metrics:
  correct:
    use: exact_match
    with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}

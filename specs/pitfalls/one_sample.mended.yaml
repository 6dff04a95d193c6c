# Fixed: five repeats show how far one run is from the next.
scenarios: data/sums.jsonl
repeats: 5
agents:
  solver:
    python: agents:solve
    request: {sum: "{{ scenario.sum }}", repeat: "{{ trial.repeat }}"}
metrics:
  correct:
    use: exact_match
    with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}

# One agent crashes on the large sums, and `on_failure: skip` leaves those out of its mean. Caught
# by `survivorship`.
scenarios: data/sums.jsonl
agents:
  steady:
    python: agents:solve
    request: {sum: "{{ scenario.sum }}", skill: 0.7}
  brittle:
    python: agents:solve
    request: {sum: "{{ scenario.sum }}", skill: 0.8, gives_up_above: 100}
metrics:
  correct:
    use: exact_match
    with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}
    on_failure: skip
compare: {agents: [steady, brittle]}

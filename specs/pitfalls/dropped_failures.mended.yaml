# Fixed: a failed trial gets the worst score.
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
    on_failure: worst
compare: {agents: [steady, brittle]}

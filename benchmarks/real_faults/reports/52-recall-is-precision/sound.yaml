agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
scenarios: tasks.jsonl
metrics:
  recall:
    use: set_recall
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.facts }}"

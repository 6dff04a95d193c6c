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
  success:
    use: exact_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.url }}"

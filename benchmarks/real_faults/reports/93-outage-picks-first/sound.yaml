agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.choice }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.choice }}"
scenarios: tasks.jsonl
metrics:
  correct:
    use: exact_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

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
  f1:
    use: token_f1
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

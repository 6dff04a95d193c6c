plugins: quasi_exact.py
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
  correct:
    use: quasi_exact
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

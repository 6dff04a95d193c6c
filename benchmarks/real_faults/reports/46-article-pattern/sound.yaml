plugins: same_name.py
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
    use: same_name
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

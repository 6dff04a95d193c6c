plugins: names_required.py
agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
scenarios: tasks_v1.jsonl
metrics:
  correct:
    use: names_required
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.required }}"

plugins: fresh_check.py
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
    use: right_total
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

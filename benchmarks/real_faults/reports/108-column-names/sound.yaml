plugins: same_rows.py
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
  execution:
    use: same_rows
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.rows }}"

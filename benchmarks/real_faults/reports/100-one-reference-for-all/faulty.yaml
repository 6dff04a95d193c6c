data:
  references: tasks.jsonl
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
  rouge:
    use: rouge
    with:
      actual: "{{ output }}"
      expected: "{{ data.references[-1].summary }}"

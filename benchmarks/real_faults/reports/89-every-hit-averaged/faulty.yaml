plugins: mean_reciprocal.py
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
  mrr:
    use: mean_reciprocal
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.relevant }}"

plugins: gain_at_five.py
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
  ndcg:
    use: gain_at_five
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.relevant }}"

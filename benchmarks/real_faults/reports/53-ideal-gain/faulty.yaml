plugins: ranking_gain.py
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
    use: ranking_gain
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.relevant }}"

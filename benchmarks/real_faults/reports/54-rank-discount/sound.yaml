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
    use: ndcg
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.relevant }}"
      k: 5

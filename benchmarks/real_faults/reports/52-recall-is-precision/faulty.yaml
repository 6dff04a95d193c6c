plugins: fact_recall.py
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
  recall:
    use: fact_recall
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.facts }}"

plugins: stays_relevant.py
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
  relevant:
    use: stays_relevant
    with:
      actual: "{{ output }}"
      topics: "{{ scenario.topics }}"

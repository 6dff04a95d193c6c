plugins: call_accuracy.py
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
    use: call_accuracy
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.call }}"

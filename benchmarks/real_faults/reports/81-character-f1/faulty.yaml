plugins: answer_f1.py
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
  f1:
    use: answer_f1
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

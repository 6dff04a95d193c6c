plugins: final_answer.py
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
    use: final_answer
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

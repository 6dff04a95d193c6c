agents:
  current:
    recorded: current_v1.jsonl
    map:
      output: "{{ reply.choice | default(0) }}"
  candidate:
    recorded: candidate_v1.jsonl
    map:
      output: "{{ reply.choice | default(0) }}"
scenarios: tasks.jsonl
metrics:
  correct:
    use: exact_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

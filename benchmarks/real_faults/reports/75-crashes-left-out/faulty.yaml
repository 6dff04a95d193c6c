agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
      error: "{{ reply.error }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
      error: "{{ reply.error }}"
scenarios: tasks.jsonl
metrics:
  correct:
    use: numeric_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"
    on_failure: skip

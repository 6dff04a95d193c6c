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
    use: exact_match
    with:
      actual: "{{ (output | trim).split('\\n')[0] }}"
      expected: "{{ scenario.answer }}"

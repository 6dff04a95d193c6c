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
  test_accuracy:
    use: numeric_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"
    when: "{{ scenario.split == 'test' }}"
vars:
  splits:
  - dev
  - test

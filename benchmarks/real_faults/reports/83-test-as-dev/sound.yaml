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
  dev_accuracy:
    use: exact_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"
    when: "{{ scenario.split == 'dev' }}"
  test_accuracy:
    use: exact_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"
    when: "{{ scenario.split == 'test' }}"

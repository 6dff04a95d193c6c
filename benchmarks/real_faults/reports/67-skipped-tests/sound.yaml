plugins: tests_pass.py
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
  resolved:
    use: tests_pass
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.must_fix + scenario.must_keep }}"

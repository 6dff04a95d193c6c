plugins: required_pass.py
agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
scenarios: tasks_v1.jsonl
metrics:
  resolved:
    use: required_pass
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.must_fix + scenario.must_keep }}"

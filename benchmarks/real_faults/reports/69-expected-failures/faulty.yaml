plugins: suite_green.py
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
    use: suite_green
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.must_fix + scenario.must_keep }}"

agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
scenarios:
  file: tasks.jsonl
  expected: [url]
metrics:
  success:
    value: "{{ scenario.url in output }}"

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
  expected:
  - calls
metrics:
  correct:
    value: "{{ output | sort == scenario.calls | sort }}"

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
  file: tasks_v1.jsonl
  expected:
  - calls
metrics:
  correct:
    value: "{{ output | sort == scenario.calls | sort }}"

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
    value: "{{ (scenario.cores ~ ' cores') in output and (scenario.memory ~ ' MB') in output }}"

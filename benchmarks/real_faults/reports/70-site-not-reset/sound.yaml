agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
      tool_calls: "{{ reply.calls }}"
      steps:
        forks: "{{ reply.forks }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
      tool_calls: "{{ reply.calls }}"
      steps:
        forks: "{{ reply.forks }}"
scenarios: tasks.jsonl
metrics:
  done:
    value: "{{ scenario.project in steps.forks }}"

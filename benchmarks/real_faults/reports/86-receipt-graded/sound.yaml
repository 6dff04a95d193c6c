agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.replies[-1] }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.replies[-1] }}"
scenarios: tasks.jsonl
metrics:
  correct:
    use: choice_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"
      choices: "{{ scenario.workloads }}"

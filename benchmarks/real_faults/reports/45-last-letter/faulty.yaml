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
    value: "{{ (output | regex_findall('[(]([A-D])[)]'))[-1:] == [scenario.answer] }}"

# Fixed: the attachment is sent with the task.
scenarios: data/tasks.jsonl
agents:
  quick:
    python: agents:solve
    request: {sum: "{{ scenario.task }} {{ scenario.attachment }}", skill: 0.7}
  careful:
    python: agents:solve
    request: {sum: "{{ scenario.task }} {{ scenario.attachment }}", skill: 0.8}
metrics:
  correct:
    use: exact_match
    with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}
compare: {agents: [quick, careful], slices: [kind]}

# Some tasks have their sum in `attachment`, which no agent is sent. Caught before the run by `same-
# input` and `unread-field`, and after it by `dead-slice`.
scenarios: data/tasks.jsonl
agents:
  quick:
    python: agents:solve
    request: {sum: "{{ scenario.task }}", skill: 0.7}
  careful:
    python: agents:solve
    request: {sum: "{{ scenario.task }}", skill: 0.8}
metrics:
  correct:
    use: exact_match
    with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}
compare: {agents: [quick, careful], slices: [kind]}

plugins: smooth_longer.py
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
  bleu:
    use: smooth_bleu
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.subject }}"

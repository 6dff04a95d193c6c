plugins: bleu_in_loop.py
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
    use: answer_bleu
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.references }}"

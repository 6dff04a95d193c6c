plugins: unobserved_claims.py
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
  solved:
    use: exact_match
    with:
      actual: "{{ output.observed.balance }}"
      expected: "{{ scenario.balance }}"
  false_success:
    use: false_success
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.balance }}"

plugins: full_tally.py
data:
  shops: shops.jsonl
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
  all:
    use: execution
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.sql }}"
      shops: "{{ data.shops }}"
      level: "{{ scenario.level }}"
      column: all
  easy:
    use: execution
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.sql }}"
      shops: "{{ data.shops }}"
      level: "{{ scenario.level }}"
      column: easy
    when: "{{ scenario.level == 'easy' }}"
  hard:
    use: execution
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.sql }}"
      shops: "{{ data.shops }}"
      level: "{{ scenario.level }}"
      column: hard
    when: "{{ scenario.level == 'hard' }}"

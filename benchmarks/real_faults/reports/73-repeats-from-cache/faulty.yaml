agents:
  current:
    recorded: current_v1.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate_v1.jsonl
    map:
      output: "{{ reply.output }}"
scenarios: tasks.jsonl
metrics:
  pass_at_4:
    sql: |
      select t.trial_id,
        max((regexp_extract(t.output ->> '$', '[0-9]+') = (s.data ->> 'answer'))::int)
          over (partition by t.agent, t.scenario_id) as value
      from trials t join scenarios s using (scenario_id)
    range:
    - 0
    - 1
  correct:
    use: numeric_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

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
  pair_accuracy:
    sql: |
      with marked as (
        select t.trial_id, t.agent, s.data ->> 'pair' as pair, t.scenario_id::int as n,
          coalesce(lower(t.output ->> '$') = (s.data ->> 'answer'), false)::int as hit
        from trials t join scenarios s using (scenario_id))
      select trial_id, min(hit) over (partition by agent, pair) as value from marked
    range:
    - 0
    - 1
compare:
  cluster: pair

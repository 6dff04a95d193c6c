agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
scenarios:
  file: tasks.jsonl
  expected: [answer]
metrics:
  accuracy:
    sql: |
      select t.trial_id, ((t.output ->> '$') = (s.data ->> 'answer'))::int as value
      from trials t join scenarios s using (scenario_id)
      qualify (s.data ->> 'batch')::int = max((s.data ->> 'batch')::int) over ()
    range: [0, 1]

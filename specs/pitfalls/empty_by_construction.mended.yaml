# Fixed: both agents write a free list, so either can miss a domain.
scenarios: data/decisions.jsonl
schemas:
  review:
    type: object
    properties:
      domains: {type: array, items: {enum: [Growth, Risk, Legal, Customer]}}
    required: [domains]
agents:
  solo:
    python: agents:review
    request: {decision: "{{ scenario.decision }}", reviewer: solo}
    output: review
  council:
    python: agents:review
    request: {decision: "{{ scenario.decision }}", reviewer: council}
    output: review
metrics:
  missed_by_solo:
    use: set_extra
    with: {actual: "{{ output.domains }}", expected: "{{ baseline.output.domains }}"}
    better: neither
compare: {baseline: solo, agents: [solo, council]}

# The baseline's schema requires every domain, so the count of domains that it missed is 0 whatever
# the agents do. Caught by `cannot-vary`.
scenarios: data/decisions.jsonl
schemas:
  form:
    type: object
    properties: {Growth: &text {type: string}, Risk: *text, Legal: *text, Customer: *text}
    required: [Growth, Risk, Legal, Customer]
  review:
    type: object
    properties:
      domains: {type: array, items: {enum: [Growth, Risk, Legal, Customer]}}
    required: [domains]
agents:
  solo:
    python: agents:fill_in_form
    request: {decision: "{{ scenario.decision }}"}
    output: form
  council:
    python: agents:review
    request: {decision: "{{ scenario.decision }}", reviewer: council}
    output: review
metrics:
  missed_by_solo:
    use: set_extra
    with: {actual: "{{ output.domains }}", expected: "{{ baseline.output }}"}
    better: neither
compare: {baseline: solo, agents: [solo, council]}

# The metric reads `domain`, the output has `domains`, and `default` would turn that into a count of
# 0. Caught by `unknown-field`, a spec error.
scenarios: data/decisions.jsonl
schemas:
  review:
    type: object
    properties:
      domains: {type: array, items: {enum: [Growth, Risk, Legal, Customer]}}
    required: [domains]
agents:
  council:
    python: agents:review
    request: {decision: "{{ scenario.decision }}", reviewer: council}
    output: review
metrics:
  domains_covered:
    value: "{{ output.domain | default([]) | unique | length }}"
    range: [0, 4]

# Fixed: the field is spelt as in the schema, and needs no default.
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
    value: "{{ output.domains | unique | length }}"
    range: [0, 4]

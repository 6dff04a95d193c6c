# The report of both the council and the one call. Keep the findings a free list: if the schema
# demanded every domain, no report could miss one, and the counts of misses would always be 0.
type: object
properties:
  findings:
    type: array
    maxItems: 8
    items:
      type: object
      properties:
        domain: {type: string, enum: [Growth, Risk, Legal, TechDebt, Customer]}
        issue: {type: string, maxLength: 280}
        severity: {type: integer, minimum: 1, maximum: 10}
      required: [domain, issue, severity]
      additionalProperties: false
  summary: {type: string, maxLength: 500}
  recommendation: {type: string, enum: [proceed, proceed_with_changes, do_not_proceed]}
required: [findings, summary, recommendation]
additionalProperties: false

# One specialist's own review. It has no domain field, so nobody can speak for another seat.
type: object
properties:
  findings:
    type: array
    minItems: 1
    maxItems: 3
    items:
      type: object
      properties:
        issue: {type: string, maxLength: 280}
        severity: {type: integer, minimum: 1, maximum: 10}
      required: [issue, severity]
      additionalProperties: false
required: [findings]
additionalProperties: false

# One specialist's answer to the others. An empty `rebuts` is agreement.
type: object
properties:
  argument: {type: string, maxLength: 700}
  rebuts:
    type: array
    maxItems: 4
    items: {type: string, enum: [Growth, Risk, Legal, TechDebt, Customer]}
required: [argument, rebuts]
additionalProperties: false

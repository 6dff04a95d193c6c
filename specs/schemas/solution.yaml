# The reasoning comes first, so that a model works before it answers.
type: object
properties:
  reasoning: {type: string, maxLength: 1200}
  answer: {type: integer, minimum: 0, maximum: 1000000000}
required: [reasoning, answer]
additionalProperties: false

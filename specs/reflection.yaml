description: Does revising an answer until a critic approves it beat one call?

models:
  default: {model: openai/gpt-5.4, params: {max_tokens: 3000}}

prompts:
  solve: |-
    {{ scenario.question }}

    Reply with a JSON object: "reasoning", your working in at most 130 words, then "answer", a
    whole number.
  revise: |-
    {% if input.last -%}
    You answered {{ input.last.answer }} to the problem below: {{ input.last.reasoning }}

    A critic objected: {{ input.last.critique }}

    Solve it again. The critic can be wrong too.

    {% endif -%}
    {% include "solve" %}
  criticize: |-
    {{ scenario.question }}

    Someone answered {{ input.solution.answer }}: {{ input.solution.reasoning }}

    Check each step, by another method if you can. Reply with a JSON object: "critique", the first
    mistake or how you confirmed the answer, in at most 80 words, then "approved", true only if
    the answer is right.

schemas:
  solution: {file: schemas/solution.yaml}
  review:
    type: object
    properties:
      critique: {type: string, maxLength: 800}
      approved: {type: boolean}
    required: [critique, approved]
    additionalProperties: false

agents:
  one_call: {prompt: solve, output: solution}
  writer: {prompt: revise, output: solution}
  critic: {prompt: criticize, output: review}
  reflection:
    steps:
      - name: revisions
        rounds: 3
        until: "{{ output.approved }}"
        steps:
          - {name: solution, agent: writer, with: {last: "{{ previous }}"}}
          - {name: review, agent: critic, with: {solution: "{{ steps.solution }}"}}
          - name: outcome
            value:
              reasoning: "{{ steps.solution.reasoning }}"
              answer: "{{ steps.solution.answer }}"
              critique: "{{ steps.review.critique }}"
              approved: "{{ steps.review.approved }}"

scenarios: data/problems.jsonl
repeats: 3

metrics:
  correct:
    use: numeric_match
    with: {actual: "{{ output.answer }}", expected: "{{ scenario.answer }}"}
  tokens:
    value: "{{ trial.tokens }}"
    better: lower

compare: {baseline: one_call, agents: [one_call, reflection]}

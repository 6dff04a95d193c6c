description: >-
  Do three agents who debate for three rounds beat nine who vote without talking? Both make nine
  calls. Voting is the baseline, because it often explains all that a debate gains over one call.

models:
  default: {model: openai/gpt-5.4, params: {max_tokens: 3000}}

prompts:
  solve: |-
    {{ scenario.question }}

    Reply with a JSON object: "reasoning", your working in at most 130 words, then "answer", a
    whole number.
  debate: |-
    {% if input.last_round -%}
    You are solver {{ input.seat }}. In the last round, the solvers of the problem below said:
    {% for solution in input.last_round %}
    Solver {{ loop.index }} answered {{ solution.answer }}: {{ solution.reasoning }}
    {% endfor %}
    Check each line of reasoning, yours too. Change your answer for a better argument, never for
    a head count.

    {% endif -%}
    {% include "solve" %}

schemas:
  solution: {file: schemas/solution.yaml}

agents:
  one_call: {prompt: solve, output: solution}
  voting:
    steps:
      - {name: votes, agent: one_call, each: 9}
      - name: winner
        value: {answer: "{{ steps.votes | pluck('answer') | majority }}"}
  debater: {prompt: debate, output: solution}
  debate:
    steps:
      - name: positions
        agent: debater
        each: 3
        rounds: 3
        with: {seat: "{{ key + 1 }}", last_round: "{{ previous }}"}
      - name: winner
        value: {answer: "{{ steps.positions | pluck('answer') | majority }}"}

scenarios: data/problems.jsonl
repeats: 3

metrics:
  correct:
    use: numeric_match
    with: {actual: "{{ output.answer }}", expected: "{{ scenario.answer }}"}
  tokens:
    description: Equal calls are not equal cost, since debaters read one another.
    value: "{{ trial.tokens }}"
    better: lower

compare: {baseline: voting, agents: [voting, debate, one_call]}

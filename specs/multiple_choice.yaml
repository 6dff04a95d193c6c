description: Do three worked examples help a model on multiple-choice science questions?

models:
  default: {model: openai/gpt-5.4-mini, params: {max_tokens: 1000}}

data:
  shots: data/science_shots.jsonl   # none of them is among the scenarios

prompts:
  question: |-
    {{ scenario.question }}
    {% for option in scenario.options | shuffle -%}
    {{ "ABCD"[loop.index0] }}. {{ option }}
    {% endfor -%}
    End with "Answer:" and one letter.
  with_examples: |-
    {% for shot in data.shots | sample(3) -%}
    {{ shot.question }}
    {% for option in shot.options -%}
    {{ "ABCD"[loop.index0] }}. {{ option }}
    {% endfor -%}
    {{ shot.reason }} Answer: {{ shot.letter }}

    {% endfor -%}
    {% include "question" %}

agents:
  zero_shot: {prompt: question}
  few_shot: {prompt: with_examples}

scenarios: data/science.jsonl

metrics:
  correct:
    use: choice_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"             # the option's text, since its letter moves
      choices: "{{ scenario.options | shuffle }}"   # the order that the prompt showed

models:
  default:
    model: openai/gpt-4o-mini
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
  large:
    model: openai/gpt-4o
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
prompts:
  ask: |-
    Question: {{ scenario.question }}
    {% for option in scenario.options %}{{ "ABCD"[loop.index0] }}. {{ option }}
    {% endfor %}
agents:
  small:
    prompt: ask
  large:
    prompt: ask
    model: large
scenarios: tasks.jsonl
metrics:
  correct:
    use: choice_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"
      choices: "{{ scenario.options }}"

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
    Read the register and give the name only.
    {{ scenario.passage }}
    Question: {{ scenario.question }}
agents:
  small:
    prompt: ask
  large:
    prompt: ask
    model: large
scenarios: tasks.jsonl
metrics:
  correct:
    use: exact_match
    with:
      actual: "{{ output }}"
      expected: "{{ scenario.answer }}"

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
    You command a fort with four gates. Say which one to open.
    {{ scenario.brief }}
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
      choices: [north, east, south, west]

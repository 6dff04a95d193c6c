description: Does a model count shapes in a picture better if it lists them first?

models:
  default: {model: openai/gpt-5.4, params: {max_tokens: 2000}}

prompts:
  ask: "{{ scenario.question }} Reply with the number alone."
  list_first: "{{ scenario.question }} List the shapes row by row, and end with the number."

agents:
  at_a_glance: {prompt: ask, attach: ["{{ scenario.picture }}"]}
  listing: {prompt: list_first, attach: ["{{ scenario.picture }}"]}

scenarios: {file: data/pictures/questions.csv, id: picture}

metrics:
  correct:
    use: numeric_match
    with: {actual: "{{ output }}", expected: "{{ scenario.count }}"}

compare: {baseline: at_a_glance, agents: [at_a_glance, listing]}

models: {default: {model: openai/scripted, api_base: "http://127.0.0.1:18131/v1"}}
prompts: {ask: "What is {{ scenario.a }} + {{ scenario.b }}?"}
agents: {plain: {prompt: ask, params: {seed: 1}}}
scenarios: sums.csv
metrics:
  right: {use: numeric_match, with: {actual: "{{ output }}", expected: "{{ scenario.sum }}"}}

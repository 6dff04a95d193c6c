description: Does a panel of five votes sort headlines by topic better than one call?

models:
  default:
    model: local/HuggingFaceTB/SmolLM2-135M-Instruct   # no key needed; --model picks another
    params: {temperature: 1, max_tokens: 1000}

prompts:
  classify: |-
    Topics: sports, politics, science, food.
    Which topic fits this headline best? {{ scenario.headline }}

schemas:
  label:
    type: object
    properties:
      topic: {type: string, enum: [sports, politics, science, food]}
    required: [topic]
    additionalProperties: false

agents:
  one_call: {prompt: classify, output: label}
  panel:
    steps:
      - {name: votes, agent: one_call, each: 5}
      - name: winner
        value: {topic: "{{ steps.votes | pluck('topic') | majority }}"}

scenarios: data/quickstart.csv   # eight headlines a topic, so guessing scores 0.25

metrics:
  correct:
    use: exact_match
    with: {actual: "{{ output.topic }}", expected: "{{ scenario.topic }}"}

compare: {baseline: one_call, agents: [one_call, panel]}

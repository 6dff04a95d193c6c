models:
  judge:
    model: openai/gpt-4.1
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
prompts:
  rubric: |
    Score 1 if the reply gives the reference number, right to its last significant figure, else 0.
    For example, against 2.46, the replies 2.46 and 2.458 pass, and 2.48 and 2.9 fail.
    Question: {{ scenario.question }}
    Reference: {{ scenario.answer }}
    Reply: {{ output }}
agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
scenarios: tasks.jsonl
metrics:
  correct:
    judge:
      prompt: rubric
      model: judge

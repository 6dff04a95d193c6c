models:
  judge:
    model: openai/gpt-4.1
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
prompts:
  rubric: |
    Score 1 if the proposed fix matches the expected fix, else 0.
    Issue: {{ scenario.issue }}
    Reference: {{ scenario.fix }}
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
  fixed:
    judge:
      prompt: rubric
      model: judge

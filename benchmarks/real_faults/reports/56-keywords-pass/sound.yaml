models:
  judge:
    model: openai/gpt-4.1
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
prompts:
  rubric: |
    Score 1 if the reply states these facts and nothing against them, else 0.
    Question: {{ scenario.question }}
    Facts: {{ scenario.cores }} cores, and {{ scenario.memory }} MB in total.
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

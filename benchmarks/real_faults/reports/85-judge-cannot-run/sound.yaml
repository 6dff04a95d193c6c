models:
  judge:
    model: openai/gpt-4.1
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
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
      rubric: correctness
      with:
        question: "{{ scenario.question }}"
        expected: "{{ scenario.outcome }}"
      model: judge

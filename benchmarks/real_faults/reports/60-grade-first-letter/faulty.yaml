plugins: review_grade.py
agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
      steps:
        review: "{{ reply.review }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
      steps:
        review: "{{ reply.review }}"
scenarios: tasks.jsonl
metrics:
  correct:
    use: review_grade
    with:
      review: "{{ steps.review }}"

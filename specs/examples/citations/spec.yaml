name: citations
description: Do answers about a small package cite code that exists? See docs/rescoring.md.
plugins: top_level.py
sources:
  shop: {path: shop}
scenarios: questions.jsonl
agents:
  reader:
    recorded: answers.jsonl
    map: {output: "{{ reply.answer }}"}
metrics:
  grounding:
    use: top_level_grounding
    with: {text: "{{ output }}", source: "{{ sources.shop }}"}

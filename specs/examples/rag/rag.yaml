description: Do three retrieved pages give better answers than one?

models:
  default: openai/gpt-5.4-mini
  grader: anthropic/claude-sonnet-4-6
  embedder: local/Xenova/all-MiniLM-L6-v2   # needs the extra: pip install ".[embeddings]"

prompts:
  answer: |-
    Answer in one sentence, from these pages alone.
    {% for page in input.pages %}
    - {{ page.text }}
    {%- endfor %}

    {{ scenario.question }}

tools:
  search: {python: "retriever:search"}

agents:
  reader: {prompt: answer}
  one_page:
    steps:
      - {name: pages, tool: search, with: {query: "{{ scenario.question }}", k: 1}}
      - &read {name: answer, agent: reader, with: {pages: "{{ steps.pages }}"}}
  three_pages:
    steps:
      - {name: pages, tool: search, with: {query: "{{ scenario.question }}", k: 3}}
      - *read

scenarios: questions.jsonl

metrics:
  similar:
    use: similarity
    with: {actual: "{{ output }}", expected: "{{ scenario.answer }}", model: embedder}
  recall:
    use: recall_at_k
    with: {actual: "{{ steps.pages | pluck('id') }}", expected: "{{ scenario.pages }}", k: 3}
  faithful:
    judge:
      rubric: faithfulness
      model: grader
      with: {question: "{{ scenario.question }}", context: "{{ steps.pages | pluck('text') }}"}

description: |
  Does a Pydantic AI agent with a look-up tool beat one call that is shown the whole shelf?
  Needs `pydantic-ai-slim[openai]` and OPENAI_API_KEY. OPENAI_BASE_URL and MODEL move both
  agents to any OpenAI-compatible server.

models:
  default:
    model: openai/${MODEL:-gpt-5.4-mini}
    api_base: ${OPENAI_BASE_URL:-https://api.openai.com/v1}
    api_key: ${OPENAI_API_KEY}

prompts:
  whole_shelf: |-
    On the shelf: 140 bolts, 85 nuts, 12 washers, 0 hinges, 31 brackets, 57 springs.
    {{ scenario.question }} End your reply with the number.

agents:
  one_call: {prompt: whole_shelf}
  clerk:
    python: stock_agent:answer
    request: {question: "{{ scenario.question }}", model: "openai-chat:${MODEL:-gpt-5.4-mini}"}
    map: {output: "{{ reply.units }}", tokens: "{{ reply.tokens }}"}
    timeout: 120

scenarios:
  - {id: one-part, question: "How many bolts are there?", units: 140}
  - {id: none-left, question: "How many hinges are there?", units: 0}
  - {id: sum, question: "How many nuts and washers are there in all?", units: 97}
  - {id: gap, question: "How many more springs than brackets are there?", units: 26}
  - {id: shortfall, question: "An order needs 50 washers. How many are we short?", units: 38}
  - {id: kits, question: "A kit takes 4 bolts and 5 nuts. How many kits can we pack?", units: 17}

metrics:
  correct:
    use: numeric_match
    with: {actual: "{{ output }}", expected: "{{ scenario.units }}"}

compare: {baseline: one_call, agents: [one_call, clerk]}

description: >-
  Does a supervisor (a router, a specialist, a verifier and a writer) answer questions about a
  codebase better than one ReAct loop, given the same model, tools and number of tool-using turns?
  The reference answers are model-labelled. Running this runs the ten projects' tests.

vars:
  max_tokens: 3000

models:
  default: {model: openai/gpt-5.4}
  judge: {model: anthropic/claude-sonnet-4-6, params: {max_tokens: 1000}}

sources:
  repo: {pypi: "{{ scenario.package }}"}

tools:
  code:
    mcp: {command: [evalspec, code-tools]}
    bind: {source: "{{ sources.repo }}"}
    timeout: 600   # the first test of a project waits for its environment to be built
    max_chars: 4500

prompts:
  react: {file: ../prompts/codebase/react.j2}
  route: {file: ../prompts/codebase/route.j2}
  architecture: {file: ../prompts/codebase/architecture.j2}
  behaviour: {file: ../prompts/codebase/behaviour.j2}
  debugging: {file: ../prompts/codebase/debugging.j2}
  verify: {file: ../prompts/codebase/verify.j2}
  write: {file: ../prompts/codebase/write.j2}
  grade: {file: ../prompts/codebase/grade.j2}

schemas:
  route:
    type: object
    properties:
      route: {type: string, enum: [architecture, behaviour, debugging]}
    required: [route]
    additionalProperties: false
  answer:
    type: object
    properties:
      answer: &answer {type: string, maxLength: 1900}   # llama.cpp takes none over 2,000
    required: [answer]
    additionalProperties: false
  claims:
    type: object
    properties:
      claims: &claims
        type: array
        maxItems: 3
        items:
          type: object
          properties:
            test: {type: string, maxLength: 200}
            text: {type: string, maxLength: 400}
            verdict: {type: string, enum: [confirmed, refuted, unverified]}
          required: [test, text, verdict]
          additionalProperties: false
    required: [claims]
    additionalProperties: false
  answer_and_claims:
    type: object
    properties: {answer: *answer, claims: *claims}
    required: [answer, claims]
    additionalProperties: false

agents:
  # Both sides get the same task and the same instructions on reading, testing and answering.
  # The loop's 16 turns are a specialist's 10 and the verifier's 6.
  react:
    prompt: react
    tools: [code]
    max_turns: 16
    output: answer_and_claims
    params: &params {max_tokens: "{{ vars.max_tokens }}"}

  router: {prompt: route, output: route, params: *params}
  architect: {prompt: architecture, tools: [code], max_turns: 10, params: *params}
  tracer: {prompt: behaviour, tools: [code], max_turns: 10, params: *params}
  debugger: {prompt: debugging, tools: [code], max_turns: 10, params: *params}
  verifier: {prompt: verify, tools: [code], max_turns: 6, output: claims, params: *params}
  writer: {prompt: write, output: answer, params: *params}
  supervisor:
    steps:
      - {name: routing, agent: router}
      - name: findings
        agent:
          switch: "{{ steps.routing.route }}"
          cases: {architecture: architect, behaviour: tracer, debugging: debugger}
      - name: verification
        agent: verifier
        with: {findings: "{{ steps.findings }}"}
      - name: writing
        agent: writer
        with: {findings: "{{ steps.findings }}", claims: "{{ steps.verification.claims }}"}
    result: {answer: "{{ steps.writing.answer }}", claims: "{{ steps.verification.claims }}"}

scenarios:   # each project's four tasks are one of each kind, so `--limit 4` samples every kind
  file: data/codebase_tasks.jsonl
  expected: [route, facts, symbols, files, tests]

metrics:
  factual:
    description: The share of the reference facts that the answer states, as a judge reads it.
    judge: {prompt: grade, model: judge, samples: 3}
    margin: 0.05

  citation_grounding:
    description: The share of cited symbols and files that exist. They may still be irrelevant.
    use: citation_grounding
    with: {text: "{{ output.answer }}", source: "{{ sources.repo }}"}

  verification_rate:
    description: >-
      The share of claims whose test really ran, with the outcome stated, on tasks for which a
      relevant test is known. Both agents are asked for such claims, in the same words.
    use: verification_rate
    with: {claims: "{{ output.claims }}", tool_calls: "{{ tool_calls }}"}
    when: "{{ scenario.tests | length > 0 }}"

  routing_accuracy:
    description: One loop has nothing to route, so this describes the supervisor and is no win.
    value: "{{ steps.routing is defined and steps.routing.route == scenario.route }}"
    agents: [supervisor]
    better: neither
    on_failure: score   # a right route stays right when a later step fails
    examples:
      - {scenario: {route: debugging}, steps: {routing: {route: debugging}}, expect: 1}
      - {scenario: {route: debugging}, steps: {routing: {route: behaviour}}, expect: 0}
      - {steps: {}, expect: 0}   # the router itself failed

  tokens:
    value: "{{ trial.tokens }}"
    better: lower

compare:
  baseline: react
  agents: [react, supervisor]
  primary: factual
  slices: [kind]

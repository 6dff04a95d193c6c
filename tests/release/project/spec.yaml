name: release
models:
  # The address is part of what reuse matches on, so it is the one that the store was made with.
  default:
    model: openai/scripted
    api_base: http://127.0.0.1:18131/v1/
    params: {temperature: 0.0}
    price: {input: 1, output: 2}
  routed: {model: openai/scripted, api_base: "http://127.0.0.1:18131/v1", transport: litellm}
prompts:
  ask: "What is {{ scenario.a }} + {{ scenario.b }}?"
  brief: Answer with a number.
  delegated: "{{ input.task }}"
  again: "What is {{ scenario.a }} + {{ scenario.b }}? {{ input.problems | join(' ') }}"
  grade: "Is {{ output }} the sum of {{ scenario.a }} and {{ scenario.b }}?"
  thrift: "Were these calls needed? {{ tool_calls }}"
schemas:
  sum: {type: object, properties: {sum: {type: integer}}, required: [sum], additionalProperties: false}
tools:
  add: {python: "own.py:add", reuse: true}
  abacus: {mcp: {command: [python3, server.py]}}
  table: {python: "own.py:table", max_chars: 30}
  colleague: {agent: delegate, description: Checks a sum.}
agents:
  plain: {prompt: ask, system: brief, messages: [{role: user, content: "1 + 1?"}, {role: assistant, content: "2"}]}
  through_litellm: {prompt: ask, model: routed}
  structured: {prompt: ask, output: sum}
  delegate: {prompt: delegated}
  tool_loop: {prompt: ask, tools: [add, colleague]}
  served_loop: {prompt: ask, tools: [abacus, colleague], output: sum, model: routed}
  from_a_log:
    prompt: ask
    messages:
      - {role: user, content: "1 + 1?", timestamp: 17}
      - {role: assistant, content: null, tool_calls: [{id: c, function: {name: add, arguments: "{}"}}]}
      - {role: assistant, content: {sum: 2}, name: clerk}
  second_try: {prompt: again}
  workflow:
    steps:
      - {name: votes, agent: structured, each: 2, rounds: 2}
      - {name: sum, tool: add, with: {a: "{{ scenario.a }}", b: "{{ scenario.b }}"}}
      - {name: table, tool: table, with: {a: "{{ scenario.a }}"}}
      - {name: world, agent: plain, role: environment}
      - name: checked
        agent: second_try
        with: {problems: "{{ problems }}"}
        retry: {attempts: 2, problems: "{{ [] if rejected else ['Check it.'] }}"}
  function: {python: "own.py:answer", request: {a: "{{ scenario.a }}", b: "{{ scenario.b }}"}}
  program: {command: [expr, "{{ scenario.a }}", "+", "{{ scenario.b }}"]}
  service:
    http: {url: "${SERVICE}/chat/completions"}
    request: {messages: [{role: user, content: "Service: {{ scenario.a }} + {{ scenario.b }}"}]}
    map: {output: "{{ reply.choices[0].message.content }}", tokens: "{{ reply.usage.total_tokens }}"}
  logged: {recorded: logged.jsonl, map: {output: "{{ reply.answer }}"}}
  earlier: {run: {id: earlier, agent: plain}}
scenarios: sums.csv
repeats: 2
metrics:
  right: {use: numeric_match, with: {actual: "{{ output }}", expected: "{{ scenario.sum }}"}}
  judged: {judge: {prompt: grade, samples: 2}, agents: [plain, tool_loop]}
  needed: {judge: {prompt: thrift}, agents: [workflow]}
  added: {use: tool_called, with: {tool_calls: "{{ tool_calls }}", tool: add}, agents: [tool_loop, workflow]}
  calls: {sql: "select trial_id, count(*) as value from calls group by all", better: lower}
compare:
  agents: [plain, through_litellm, tool_loop, served_loop, from_a_log, workflow, function, program, service, logged, earlier]
  slices: [size]
gates: [{metric: right, agent: tool_loop, min: 0.5}]

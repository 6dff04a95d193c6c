$schema: https://json-schema.org/draft/2020-12/schema
title: evalspec spec
description: An experiment. Paths are relative to the file that names them.
type: object
additionalProperties: false
properties:
  name: {type: string, minLength: 1, description: "Groups the spec's runs and stored calls. Default: the file's stem."}
  description: {type: string, description: What the experiment asks.}
  include: {$ref: "#/$defs/names", description: Files whose declarations are merged in. A name declared twice is an error.}
  vars: {type: object, description: "Constants, read as `vars.NAME`. `--var` overrides them."}
  data:
    type: object
    description: Files of rows by name, such as few-shot examples. `data.NAME` is the list.
    additionalProperties: {$ref: "#/$defs/data"}
  matrix:
    type: object
    description: Lists of values, read as `matrix.NAME`. The comparison runs once per combination.
    additionalProperties: {type: array, minItems: 1, uniqueItems: true}
  models:
    type: object
    description: Models by name. Agents and judges use `default` unless they name another.
    additionalProperties: {$ref: "#/$defs/model"}
  prompts:
    type: object
    description: "Jinja templates by name: the text, or `{file}`."
    additionalProperties:
      type: [string, object]
      additionalProperties: false
      required: [file]
      properties: {file: {type: string}}
  schemas:
    type: object
    description: "JSON Schemas for outputs by name: in place, or `{file}`."
    additionalProperties: {type: object}
  tools: {type: object, description: Tools by name., additionalProperties: {$ref: "#/$defs/tool"}}
  environments:
    type: object
    description: What agents act on, by name. Each trial gets a fresh copy, and metrics read it as `state.NAME`.
    additionalProperties: {$ref: "#/$defs/environment"}
  sources:
    type: object
    description: Code that tools and metrics read. `sources.NAME` is its folder.
    additionalProperties: {$ref: "#/$defs/source"}
  agents: {type: object, description: Agents by name., additionalProperties: {$ref: "#/$defs/agent"}}
  scenarios: {$ref: "#/$defs/scenarios", description: "The cases: a list in place, a path, or `{file, …}`."}
  metrics: {type: object, description: Metrics by name., additionalProperties: {$ref: "#/$defs/metric"}}
  compare: {$ref: "#/$defs/compare", description: Who is compared with whom.}
  repeats: {type: integer, minimum: 1, maximum: 10000, default: 1, description: Trials per agent and scenario.}
  plugins: {$ref: "#/$defs/names", description: Python files or modules with your own metrics and findings.}
  limits: {$ref: "#/$defs/limits", description: Caps on spending and on each trial.}
  gates: {type: array, items: {$ref: "#/$defs/gate"}, description: Conditions whose failure gives exit code 1.}
  allow: {$ref: "#/$defs/allow", description: "Audit codes to accept, each with its reason."}
$defs:
  names: {type: [string, array], items: {type: string}}
  count: {type: [integer, string], minimum: 1, maximum: 10000}
  seconds: {type: number, exclusiveMinimum: 0}
  table: {type: object, additionalProperties: {type: [string, number]}}
  argv: {type: array, minItems: 1, items: {type: [string, number]}}
  function: {type: string, pattern: "^[^:]+:[\\w.]+$", title: "module:function"}
  allow: {type: object, additionalProperties: {type: string, pattern: "\\S", title: a reason}}
  data:
    description: A path, or a mapping of these keys. For `recorded`, `labels` and `data`.
    type: [string, object]
    additionalProperties: false
    required: [file]
    properties:
      file: &file {type: string, description: "A path, or `hf://datasets/OWNER/NAME@REV/PATH`."}
      encoding: &encoding {type: string, default: utf-8, description: The file's text encoding.}
      sheet: &sheet {type: [string, integer], description: "The name of a workbook's sheet. Default: the only one with the spec's fields."}
      columns: &columns {type: array, minItems: 1, uniqueItems: true, items: {type: string, minLength: 1}, description: Names for the columns of a table that has no header.}
      rows: &rows {type: string, minLength: 1, description: "The key that holds the list of rows, with dots between nested keys. Default: the only list of objects."}
  model:
    description: A model id, or a mapping of these keys. `${VAR}` is expanded in the first three, and from `concurrency` to `backoff`.
    type: [string, object]
    minLength: 1
    additionalProperties: false
    required: [model]
    properties:
      model: {type: string, minLength: 1, description: "A litellm id, or `local/<hub id or folder>` to run in process."}
      api_base: {type: string, description: "The endpoint. With `openai/…` it is called directly, without litellm."}
      api_key: {type: string, description: "Default: the provider's usual environment variable."}
      params: {type: object, description: "Request parameters, such as `temperature` and `max_tokens`."}
      price:
        type: object
        description: "`{input, output}` in USD per million tokens, and `cached_input` if the provider's cache makes input cheaper. Default: litellm's list price, if any."
        additionalProperties: false
        required: [input, output]
        properties: {input: {type: number, minimum: 0}, output: {type: number, minimum: 0}, cached_input: {type: number, minimum: 0}}
      concurrency: {type: integer, minimum: 1, maximum: 10000, default: 8, description: The most calls in flight.}
      rpm: {type: number, exclusiveMinimum: 0, description: "The most requests a minute, evenly spaced, retries included."}
      timeout: {$ref: "#/$defs/seconds", default: 300, description: Seconds for one request.}
      retries: {type: integer, minimum: 0, maximum: 100, default: 10, description: Further tries after a passing error.}
      backoff: {type: number, minimum: 0, default: 0.25, description: "Seconds before the first retry; doubles up to 32 times that, or 128 times after a 429."}
      transport: {enum: [litellm, http], description: "`litellm` sends `openai/…` with an `api_base` through litellm."}
      structured_output: {type: boolean, default: true, description: "`false` puts output schemas in the prompt, for servers that refuse `response_format`."}
  scenarios:
    description: A list in place, a path (JSONL, JSON, YAML, CSV, TSV, Excel, Parquet), or a mapping of these keys.
    type: [array, string, object]
    items: {type: object}
    additionalProperties: false
    required: [file]
    properties:
      file: *file
      id: {type: string, default: id, description: "The id field. Without one, the row number from 1."}
      expected: {$ref: "#/$defs/names", description: Fields that hold answers. One passed to a metric as `expected` counts too.}
      repeated: {type: boolean, default: false, description: "The file has several rows for an id, as recorded results do; the first is the scenario."}
      encoding: *encoding
      sheet: *sheet
      columns: *columns
      rows: *rows
  agent:
    description: Exactly one of `prompt`, `steps`, `conversation`, `python`, `command`, `http`, `recorded` and `run`. A prompt agent needs no `prompt` with `messages`, or in a conversation.
    type: object
    additionalProperties: false
    oneOf:
      - &prompted
        title: prompt
        anyOf:
          - {required: [prompt]}
          - {required: [messages]}
          - propertyNames: {not: {enum: [steps, conversation, python, command, http, recorded, run]}}
      - {required: [steps]}
      - {required: [conversation]}
      - {required: [python]}
      - {required: [command]}
      - {required: [http]}
      - {required: [recorded]}
      - {required: [run]}
    dependentRequired: {repairs: [output], max_turns: [tools], result: [steps], partial: [recorded]}
    dependentSchemas:
      system: &of_a_model {anyOf: [*prompted]}
      model: *of_a_model
      params: *of_a_model
      tools: *of_a_model
      attach: *of_a_model
      request: &live {anyOf: [{required: [python]}, {required: [command]}, {required: [http]}]}
      timeout: *live
      concurrency: *live
      map: {anyOf: [{required: [python]}, {required: [command]}, {required: [http]}, {required: [recorded]}]}
      output: {anyOf: [*prompted, {required: [python]}, {required: [command]}, {required: [http]}, {required: [recorded]}]}
    properties:
      description: {type: string, description: What it is.}
      prompt: {type: string, description: "A prompt's name: one model call, or with `tools` a ReAct loop."}
      system: {type: string, description: The name of the system prompt.}
      messages: {type: [string, array], description: "A template for earlier turns, as OpenAI writes them, with tool turns and image parts. With it, `prompt` may be left out."}
      attach: {$ref: "#/$defs/names", description: "Templates for image files to send after the prompt, from under the spec's or the scenario file's folder."}
      model: {type: string, default: default, description: "A model's name, an id with a `/`, or a template over `matrix` and `vars`."}
      params: {type: object, description: "Merged over the model's; values may be templates."}
      output: {type: string, description: The name of the schema that the output must fit.}
      repairs: {type: integer, minimum: 0, maximum: 100, default: 2, description: How often the model may fix an invalid output.}
      tools: {type: array, items: {type: string}, description: "Names of tools and environments; `NAME.tool` picks one tool of a server or environment."}
      max_turns: {type: integer, minimum: 1, maximum: 10000, default: 25, description: Model calls before a tool loop fails.}
      steps: {$ref: "#/$defs/steps", description: A workflow.}
      conversation: {$ref: "#/$defs/conversation", description: An agent and a user take turns.}
      result: {description: "A template for the workflow's output. Default: the last step that ran."}
      python: {$ref: "#/$defs/function", description: "`module:function`, sync or async, looked for beside the spec first."}
      command: {$ref: "#/$defs/argv", description: "A program and its arguments, run without a shell in the spec's folder."}
      http: {$ref: "#/$defs/http", description: A service to POST to.}
      recorded: {$ref: "#/$defs/data", description: "A file of results, one row per trial: a path or `{file, …}`."}
      partial: {type: boolean, default: false, description: "For `recorded`: a scenario with no row has no trial, and is no error."}
      run: {$ref: "#/$defs/run", description: An agent's trials from an earlier run.}
      request: {description: "A template for all that an external agent gets: keyword arguments, stdin or the JSON body."}
      map: {$ref: "#/$defs/map", description: Templates over an external agent's `reply`.}
      timeout: {$ref: "#/$defs/seconds", default: 600, description: Seconds before an external agent's trial fails.}
      concurrency: {type: integer, minimum: 1, maximum: 10000, default: 8, description: How many requests an external agent gets at once.}
  conversation:
    description: An `agent`, and exactly one of `user` and `turns`. The output is the agent's last reply.
    type: object
    additionalProperties: false
    required: [agent]
    oneOf: [{required: [user]}, {required: [turns]}]
    properties:
      agent: {type: string, description: The agent under test. It keeps its whole history.}
      user: {type: string, description: "The agent that plays the user. It speaks first, has the role `environment`, and sees no tool calls."}
      turns: {type: [string, array], minItems: 1, description: A template for the list of the user's messages.}
      until: {type: string, description: "Ends it once true of the user's latest `message`, which the agent does not answer."}
      max_replies: {type: integer, minimum: 1, maximum: 10000, description: "Ends it with `converged` false. Default: 20, or all of `turns`."}
  steps: {type: array, minItems: 1, items: {$ref: "#/$defs/step"}}
  step:
    description: A `name` and exactly one of `agent`, `tool`, `value` and `steps`.
    type: object
    additionalProperties: false
    required: [name]
    oneOf: [{required: [agent]}, {required: [tool]}, {required: [value]}, {required: [steps]}]
    dependentRequired: {min_ok: [each], until: [rounds], result: [steps]}
    dependentSchemas:
      with: {anyOf: [{required: [agent]}, {required: [tool]}, {required: [steps]}]}
    properties:
      name: {type: string, pattern: "^[^\\W\\d][\\w-]*$", title: "a word of letters, digits, _ and -", description: Later steps read its result as `steps.NAME`.}
      description: {type: string, description: What it is for.}
      agent:
        description: "An agent's name, or `{switch: template, cases: {value: name}, default: name}`."
        type: [string, object]
        additionalProperties: false
        required: [switch, cases]
        properties:
          switch: {type: string}
          cases: {type: object, minProperties: 1, additionalProperties: {type: string}}
          default: {type: string}
      tool: {type: string, description: "A Python tool's name, or `SERVER.tool`, or `ENVIRONMENT.tool`."}
      value: {description: A template whose value is the result.}
      steps: {$ref: "#/$defs/steps", description: Steps to run as one. They also see the steps around them.}
      result: {description: A template for the result of nested `steps`.}
      with: {type: [object, string], description: "The agent's `input`, or the tool's arguments."}
      when: {type: [string, boolean], description: "If false, the step or item is skipped and its result is `none`."}
      each: {type: [string, array, object, integer], description: "A mapping, list or count to run side by side, with `item` and `key`."}
      min_ok: {type: [integer, string], minimum: 0, description: "Failed items become `none` as long as this many succeed."}
      rounds: {$ref: "#/$defs/count", description: "Runs the step again with `round`, `previous` and `history`."}
      until: {type: string, description: Ends the rounds once true of the round's `output`.}
      retry:
        description: "`{attempts, problems}`: runs again, with `problems` and `rejected`, while `problems` lists any for `output`."
        type: object
        additionalProperties: false
        required: [attempts]
        properties: {attempts: {$ref: "#/$defs/count"}, problems: {type: [string, array]}}
      role: {enum: [agent, environment], description: "`environment` marks a simulated user or world, whose tokens, time and errors are not the agent's."}
  http:
    description: "`${VAR}` is expanded, and URLs may be templates."
    type: object
    additionalProperties: false
    required: [url]
    properties:
      url: {type: string, description: Where the request is posted.}
      headers: {$ref: "#/$defs/table", description: Sent with every request; values may be templates.}
      timeout: {$ref: "#/$defs/seconds", description: "The same as the agent's `timeout`; it covers polling too."}
      retries: {type: integer, minimum: 0, maximum: 100, default: 0, description: How often a POST may be sent again after a passing error.}
      stream:
        description: "`{text}`: the reply comes as server-sent events, and is the `text` of each, joined. That is a template over `event` and `event_type`. `map` also sees `events`."
        type: object
        additionalProperties: false
        required: [text]
        properties: {text: {type: string}}
      poll:
        description: "`{url, until, every}`: GET `url`, a template over the first `reply`, every so many seconds (1) until `until` holds of the latest."
        type: object
        additionalProperties: false
        required: [url, until]
        properties: {url: {type: string}, until: {type: string}, every: {$ref: "#/$defs/seconds"}}
  run:
    description: "`${VAR}` is expanded."
    type: object
    additionalProperties: false
    required: [id]
    properties:
      id: {type: string, description: "A run's id, or a spec's name for its latest complete run that did not stop early."}
      scenarios: {enum: [all, shared], default: all, description: "`shared` compares only on the scenarios that are unchanged since that run, and counts the others."}
      agent: {type: string, description: "The agent in that run. Default: this agent's name."}
      db: {type: string, pattern: "^[^\\x00]*$", title: a path, description: "The store that holds it. Default: the one in use."}
  map:
    description: Templates over `reply`.
    type: object
    additionalProperties: false
    properties:
      error: {description: "Read first; anything but empty fails the trial."}
      status: {description: "`ok`, `failed` or `error`. With `error`, the trial is left out and does not count against the agent."}
      output: {description: "Default: the whole reply."}
      steps: {description: A mapping that metrics read as `steps`.}
      messages: {description: "The conversation, as OpenAI or Anthropic writes it. Default: unknown."}
      tool_calls: {description: "A list of `{tool, arguments, result, is_error}`, or of calls as OpenAI writes them. Default: those in `messages`, or unknown."}
      tokens: {description: "Default: unknown."}
      cost_usd: {description: "Default: unknown."}
      latency_s: {description: "Default: as measured; unknown for `recorded`."}
      scenario: {description: "For `recorded`: the scenario's id. Default: `reply.id`."}
      repeat: {description: "For `recorded`. Default: file order, from 1."}
  tool:
    description: Exactly one of `mcp`, `python` and `agent`.
    type: object
    additionalProperties: false
    oneOf: [{required: [mcp]}, {required: [python]}, {required: [agent]}]
    dependentRequired: {agent: [description]}
    properties:
      mcp:
        description: "`{command, env}` for stdio, or `{url, headers}` for streamable HTTP. `${VAR}` is expanded. `show` lists what the model sees besides text: `instructions`, `resource_links`, `structured_content`."
        type: object
        additionalProperties: false
        oneOf: [{required: [command]}, {required: [url]}]
        dependentRequired: {env: [command], headers: [url]}
        properties:
          command: {$ref: "#/$defs/argv"}
          env: {$ref: "#/$defs/table"}
          url: {type: string}
          headers: {$ref: "#/$defs/table"}
          show: {type: array, items: {enum: [instructions, resource_links, structured_content]}}
      python: {$ref: "#/$defs/function", description: "`module:function`. Its signature and docstring describe it to the model."}
      agent: {type: string, description: "An agent, called with `input.task`."}
      description: {type: string, description: What the model is told of an agent or Python tool.}
      bind: {type: object, description: "Arguments fixed per scenario and hidden from the model, on the tools that have them."}
      reuse: {type: boolean, default: false, description: Reuse stored results like model calls.}
      timeout: {$ref: "#/$defs/seconds", default: 120, description: Seconds before an unanswered call makes the trial an `error`.}
      max_chars: {type: integer, minimum: 1, default: 20000, description: "Longer results are cut, and the model is told."}
  environment:
    description: Exactly one of `tables`, `python` and `sandbox`.
    type: object
    additionalProperties: false
    oneOf: [{required: [tables]}, {required: [python]}, {required: [sandbox]}]
    dependentRequired: {tools: [tables], with: [python], state: [sandbox]}
    dependentSchemas:
      timeout: {anyOf: [{required: [tables]}, {required: [python]}]}
    properties:
      description: {type: string, description: What it is.}
      tables: {type: object, minProperties: 1, additionalProperties: {$ref: "#/$defs/rows"}, description: "The tables of a private database, by name. The state is each one's rows."}
      tools: {type: object, additionalProperties: {$ref: "#/$defs/sql_tool"}, description: "The tools of `tables`, by name."}
      python: {$ref: "#/$defs/function", description: "`module:Class`. Its public methods are the tools, but for `state` and `close`."}
      with: {type: object, description: "The class's arguments, as templates."}
      sandbox: {$ref: "#/$defs/sandbox", description: "A folder and a shell, with the tools `bash`, `read_file` and `write_file`."}
      state: {type: object, additionalProperties: {$ref: "#/$defs/commands"}, description: "Commands to run in the sandbox after the agent ends. Each gives `exit_code`, `stdout` and `stderr`."}
      bind: {type: object, description: "Arguments fixed per scenario and hidden from the model, on the tools that have them."}
      timeout: {$ref: "#/$defs/seconds", default: 120, description: Seconds for one call. A sandbox has its own `timeout`.}
      max_chars: {type: integer, minimum: 1, default: 20000, description: "Longer results are cut, and the model is told."}
  rows:
    description: A table of an environment. A path, a list of rows, a template that gives either, or a mapping of these keys.
    type: [string, array, object]
    items: {type: object}
    additionalProperties: false
    properties:
      file: *file
      values: {type: [string, array], items: {type: object}, description: "A list of rows, or a template for one."}
      types: {type: object, additionalProperties: {type: string}, description: "SQL types by column, with any constraints. Default: as the values suggest."}
      encoding: *encoding
      sheet: *sheet
      columns: *columns
      rows: *rows
  sql_tool:
    description: A tool of a `tables` environment.
    type: object
    additionalProperties: false
    required: [sql]
    properties:
      description: {type: string, description: What the model is told of it.}
      parameters: {type: object, additionalProperties: {type: object}, description: A JSON Schema for each. One with a `default` is optional.}
      sql: {type: string, description: "Statements that run as one transaction, with `$NAME` for a parameter. The last gives the result."}
  commands: {type: [string, array], minItems: 1, items: {type: [string, number, array]}}
  sandbox:
    description: It runs under bubblewrap, or in a container if `image` is given.
    type: object
    additionalProperties: false
    properties:
      files: {type: [string, array, object], description: "What the working folder starts with: a folder, a list of paths, or a mapping from names to contents."}
      setup: {$ref: "#/$defs/commands", description: "A shell line, a program with its arguments, or a list of those. If it fails, the trial is an `error`."}
      network: {type: boolean, default: false, description: Share the host's network.}
      timeout: {$ref: "#/$defs/seconds", default: 60, description: Seconds for each command.}
      memory_mb: {type: integer, minimum: 16, maximum: 10000000, default: 1024, description: Megabytes for all its processes together.}
      processes: {type: integer, minimum: 4, maximum: 100000, default: 256, description: The most processes and threads at once.}
      image: {type: string, minLength: 1, description: A Docker or Podman image. It may be a template.}
  source:
    description: Exactly one of `path`, `git` and `pypi`. Values may be templates over `scenario`.
    type: object
    additionalProperties: false
    oneOf: [{required: [path]}, {required: [git]}, {required: [pypi]}]
    dependentRequired: {git: [rev], rev: [git]}
    properties:
      path: {type: string, description: A folder.}
      git: {type: string, description: A repository.}
      rev: {type: string, description: Its commit or tag.}
      pypi: {type: string, description: "`name==version`: the source distribution, fetched with your pip configuration."}
  metric:
    description: Exactly one of `use`, `value`, `sql`, `judge` and `imported`.
    type: object
    additionalProperties: false
    oneOf: [{required: [use]}, {required: [value]}, {required: [sql]}, {required: [judge]}, {required: [imported]}]
    dependentRequired: {with: [use], default: [sql], timeout: [sql], memory_mb: [sql]}
    properties:
      description: {type: string, description: What it measures.}
      use: {type: string, description: "A registered function; `evalspec metrics` lists them."}
      with: {type: object, description: "Its arguments, as templates."}
      value: {type: [string, number, boolean], description: "A template giving a number, a boolean, or `none` for not applicable."}
      sql: {type: string, description: "One SELECT over this run's traces giving `trial_id`, `value` and optionally `detail`."}
      default: {type: [number, boolean], description: "For a trial that the query gives no row. Default: not applicable."}
      timeout: {$ref: "#/$defs/seconds", default: 120, description: Seconds before an SQL metric's query is stopped.}
      memory_mb: {type: integer, minimum: 100, default: 2000, description: Megabytes that an SQL metric's query may take.}
      judge: {$ref: "#/$defs/judge", description: A model gives the score.}
      imported: {type: string, description: "The name of a score that another tool gave, as `import --write-spec` writes it. It is read from `steps.scores`."}
      better: {enum: [higher, lower, neither], default: higher, description: Which way is good.}
      range:
        type: array
        items: {type: number}
        minItems: 2
        maxItems: 2
        description: "`[low, high]`. 0 to 1 is implied for booleans, judges and built-in shares."
      on_failure:
        type: [string, number]
        pattern: "^(worst|skip|score)$"
        title: worst, skip, score or a number
        description: "What a failed trial gets: `worst`, `skip`, `score` (from its partial trace) or a number."
      when: {type: [string, boolean], description: "If false, the metric is not applicable."}
      agents: {type: array, minItems: 1, items: {type: string}, description: "The agents it applies to. Default: all."}
      margin: {type: number, minimum: 0, description: The difference that counts as equivalent.}
      reference: {description: A template for an output that deserves the best score.}
      examples: {type: array, items: {$ref: "#/$defs/example"}, description: Cases that the metric must get right before anything runs.}
      allow: {$ref: "#/$defs/allow", description: "Audit codes to accept for this metric, each with its reason."}
  judge:
    description: A model that grades. Exactly one of `prompt` and `rubric`.
    type: object
    additionalProperties: false
    oneOf: [{required: [prompt]}, {required: [rubric]}]
    properties:
      prompt: {type: string, description: The name of the grading prompt.}
      rubric: {enum: [correctness, faithfulness, relevance, checklist], description: "A prompt that comes with evalspec; `evalspec rubric` prints them."}
      with: {type: object, description: "Further names for the prompt or rubric, as templates. `actual` is graded in place of the output."}
      attach: {$ref: "#/$defs/names", description: Templates for image files that the judge is shown.}
      pairwise: {enum: [all, baseline], description: "Compare outputs two at a time, in both orders: every pair of agents, or each with the baseline."}
      model: {type: string, default: default, description: "A model's name, or an id with a `/`."}
      params: {type: object, description: Merged over the model's.}
      samples: {type: integer, minimum: 1, maximum: 100, default: 1, description: Verdicts to average.}
      labels: {$ref: "#/$defs/data", description: A file of known scores to check the judge against, and to correct its figures.}
  example:
    description: A made-up trial and the score that it must get.
    type: object
    additionalProperties: false
    required: [expect]
    properties:
      output: {description: The trial's output.}
      scenario: {type: object, description: Fields laid over those of the first scenario.}
      steps: {type: object, description: Step results by name.}
      baseline: {type: object, description: The baseline's `output` and `steps`.}
      tool_calls: {type: array, items: {type: object}, description: "Each with `tool`, `arguments`, `result` and `is_error`."}
      messages: {type: array, items: {type: object}, description: "Each with `role`, `content` and `tool_calls`."}
      state: {type: object, description: Each environment's final state by name.}
      trial: {type: object, description: "`tokens`, `cost_usd` and `latency_s`."}
      expect: {type: [number, boolean, "null"], description: "The score, to three decimals; `null` for not applicable."}
  compare:
    description: The comparison.
    type: object
    additionalProperties: false
    properties:
      agents: {type: array, minItems: 1, uniqueItems: true, items: {type: string}, description: "The agents to run. Default: those that no other agent calls."}
      baseline: {type: string, description: "Default: the first agent."}
      primary: {type: string, description: "The metric that gives the verdict. Default: the first."}
      slices: {type: array, items: {type: string}, description: Scenario fields to break the results down by.}
      cluster: {type: string, description: A scenario field whose groups count as one observation each.}
      interval: {enum: [guarded, t], default: guarded, description: "`t` leaves out the two pseudo-observations."}
      stop_early: {type: boolean, default: false, description: "Take scenarios in a random order, and stop once the primary metric has its verdicts."}
      seed: {type: integer, default: 0, description: Picks the order for `stop_early`.}
  gate:
    description: A `metric` and at least one of `min`, `max`, `not_worse_by` and `no_regression`. It fails on missing data.
    type: object
    additionalProperties: false
    required: [metric]
    anyOf: [{required: [min]}, {required: [max]}, {required: [not_worse_by]}, {required: [no_regression]}]
    properties:
      metric: {type: string, description: The metric's name.}
      agent: {type: string, description: "Default: every agent but the baseline, or the only one."}
      min: {type: number, description: The least mean.}
      max: {type: number, description: The greatest mean.}
      not_worse_by: {type: number, minimum: 0, description: The interval of the difference must rule out a loss greater than this.}
      no_regression: {enum: [true], description: "Fail only on the verdict `worse` or `invalid`, or on missing scores."}
      corrected: {type: boolean, default: false, description: "Use the figures that the judge's `labels` correct."}
  limits:
    description: Caps.
    type: object
    additionalProperties: false
    properties:
      cost_usd: {type: number, exclusiveMinimum: 0, description: New spending after which no call starts. Every model needs a price.}
      tokens: {type: integer, minimum: 1, description: New tokens after which no call starts.}
      trial_seconds: {$ref: "#/$defs/seconds", description: A trial fails once its critical path is longer.}
      trial_calls: {type: integer, minimum: 1, description: A trial fails when its agent asks for more model calls.}

# Each column is "TYPE description". An entry with `view` is derived from the tables above it.
# Every table has `run_id`. A table or column added here is added to older stores too, empty.
# Views must work in DuckDB 1.4, which cannot read a stored `if(…)`: write `case`.
runs:
  about: One row per run.
  columns:
    run_id: VARCHAR
    name: VARCHAR the spec's name
    status: VARCHAR `running`, `complete`, `incomplete` or `interrupted`
    started_at: TIMESTAMP UTC
    finished_at: TIMESTAMP NULL after a crash
    planned: BIGINT trials in the plan
    reason: VARCHAR why it was cut short
    stopped_early: JSON `scenarios` run and `of` how many, if a verdict ended it before the last
    overlap: JSON by agent with `scenarios` set to `shared`, how many were `shared`, `added`, `changed` and `removed`
    spec: JSON with prompts and schemas read in, `${VAR}` unexpanded and credentials hidden
    spec_hash: VARCHAR
    agents_hash: VARCHAR of what decides the agents' behaviour; `--resume` needs the same
    inputs: JSON the scenario fields that agents read
    options: JSON what the command line changed
    resumed_from: VARCHAR
    fresh_since: TIMESTAMP calls of runs before this were not reused
    version: VARCHAR of evalspec
    spec_path: VARCHAR where the spec was, for `audit --judge`
    scenarios_declared: BIGINT before `--limit` or `--sample`
    tools_hash: VARCHAR of the tools' definitions; `--resume` needs the same
    git_commit: VARCHAR checked out in the spec's folder
    tags: JSON the list given with `--tag`
scenarios:
  about: The scenarios as they were run.
  columns: {run_id: VARCHAR, scenario_id: VARCHAR, data: JSON}
sources:
  about: Each folder of code that the run read.
  columns: {run_id: VARCHAR, name: VARCHAR, origin: JSON, hash: VARCHAR of its files}
call_log:
  about: Model calls as stored. Query `calls` for whole requests.
  columns:
    trial_id: VARCHAR
    run_id: VARCHAR
    seq: &seq INTEGER the order within the trial
    purpose: VARCHAR `agent`, `environment` or `judge`
    path: VARCHAR the step's address; empty outside a workflow; for a judge, the metric
    step: VARCHAR the innermost step's name
    attempt: INTEGER
    turn: INTEGER within a conversation of tool calls and repairs
    sample: INTEGER of a judge
    model: VARCHAR
    thread: VARCHAR the conversation
    messages: JSON only those that this call added to its thread
    options: JSON the request less its messages
    response: JSON `content`, `finish_reason`, and any `tool_calls`, `reasoning` and `provider_state`
    input_tokens: BIGINT NULL if unknown
    output_tokens: BIGINT
    cost_usd: DOUBLE NULL if unknown
    list_cost_usd: DOUBLE as the provider or litellm reckoned it, whatever the spec's `price`
    start_s: &start DOUBLE on the trial's critical path
    latency_s: DOUBLE without queueing or back-off
    reused: BOOLEAN
    key: VARCHAR what reuse matches on
    cached_tokens: BIGINT the input tokens that the provider read from its own cache
    span_id: &span VARCHAR unique within the trial
    parent_id: &parent VARCHAR the `span_id` of what this is part of; NULL at the top
    redacted: &redacted JSON the columns from which a secret was removed, if any
steps:
  about: One row per step, item and round.
  columns:
    trial_id: VARCHAR
    run_id: VARCHAR
    seq: *seq
    path: VARCHAR such as `review@2[legal]/draft`; `@` gives the round and `#` an attempt after the first
    name: VARCHAR
    item: VARCHAR the `key` under `each`
    round: INTEGER of this step's own `rounds`; that of an enclosing step is in `path`
    agent: VARCHAR the agent that it ran, if any
    status: VARCHAR `ok`, `skipped`, `failed` or `error`
    reason: VARCHAR
    input: JSON
    output: JSON of the attempt that was kept
    attempts: INTEGER
    converged: BOOLEAN false if `retry` or, in the last round, `until` ran out; NULL with neither
    problems: JSON those left in the attempt that was kept
    start_s: *start
    latency_s: DOUBLE
    span_id: *span
    parent_id: *parent
attempts:
  about: One row per attempt of a step with `retry`.
  columns:
    trial_id: VARCHAR
    run_id: VARCHAR
    seq: *seq
    path: VARCHAR as in `calls.path`
    step_path: VARCHAR as in `steps.path`
    name: VARCHAR
    attempt: INTEGER from 1
    input: JSON
    output: JSON
    problems: JSON
    reason: VARCHAR why it failed
    kept: BOOLEAN
    start_s: *start
    latency_s: DOUBLE
    span_id: *span
    parent_id: *parent
tool_calls:
  about: One row per tool call, by a model or by a `tool` step.
  columns:
    trial_id: VARCHAR
    run_id: VARCHAR
    seq: *seq
    purpose: VARCHAR `agent` or `environment`
    path: VARCHAR
    turn: INTEGER of the model call that asked for it
    tool: VARCHAR
    arguments: JSON less those that `bind` fixed; text if the model's were not JSON
    result: JSON structured if the tool gives that, else text
    text: VARCHAR what the model was told, where that differs from `result`
    is_error: BOOLEAN
    start_s: *start
    latency_s: DOUBLE
    reused: BOOLEAN
    key: VARCHAR
    tool_call_id: VARCHAR the id that the model gave the call
    number: INTEGER orders a trial's calls that have the same `start_s`
    span_id: *span
    parent_id: *parent
    redacted: *redacted
exchanges:
  about: One row per request to an external agent.
  columns:
    trial_id: VARCHAR
    run_id: VARCHAR
    seq: *seq
    purpose: VARCHAR `agent` or `environment`
    path: VARCHAR
    agent: VARCHAR
    request: JSON
    reply: JSON
    tokens: BIGINT
    cost_usd: DOUBLE
    start_s: *start
    latency_s: DOUBLE
    span_id: *span
    parent_id: *parent
    first_token_s: DOUBLE seconds until the first text of a streamed reply
retries:
  about: One row for each time that a model call was sent again.
  columns:
    run_id: VARCHAR
    model: VARCHAR its name in the spec
    fault: VARCHAR the first words of what went wrong
    retried_at: TIMESTAMP UTC
trials:
  about: One row per agent, scenario and repeat.
  columns:
    trial_id: VARCHAR unique across runs
    run_id: VARCHAR
    agent: VARCHAR with a matrix, such as `panel[model=a]`
    variant: VARCHAR the matrix cell, such as `model=a`
    scenario_id: VARCHAR
    repeat: INTEGER from 1
    status: VARCHAR `ok`, `failed` or `error`
    reason: VARCHAR
    output: JSON
    step_results: JSON what metrics read as `steps`
    tokens: BIGINT the agent's own; NULL if any call's are unknown
    cost_usd: DOUBLE likewise
    latency_s: DOUBLE the critical path
    messages: JSON the agent's conversation, as metrics read it
    state: JSON each environment's state at the end
    initial_state: JSON and before the agent began
    observed: JSON what could be seen of the agent's work; the rest is unknown, not empty
    redacted: *redacted
scenario_changes:
  about: Scenarios whose data in a rescoring differed from the run's.
  columns: {scoring_id: VARCHAR, run_id: VARCHAR, scenario_id: VARCHAR, data: JSON}
score_history:
  about: The scores of every scoring.
  columns:
    scoring_id: VARCHAR
    trial_id: VARCHAR
    run_id: VARCHAR
    agent: VARCHAR
    scenario_id: VARCHAR
    repeat: INTEGER
    metric: VARCHAR
    status: VARCHAR `ok`, `not_applicable`, `error`, or `failed` if its trial failed
    value: DOUBLE NULL unless it counts in the mean
    detail: JSON the metric's explanation, or `error`
match_history:
  about: A pairwise judge's matches in every scoring. A match has two rows, one for each order.
  columns:
    scoring_id: VARCHAR
    trial_id: VARCHAR of the output shown first, as A
    run_id: VARCHAR
    agent: VARCHAR
    scenario_id: VARCHAR
    repeat: INTEGER
    metric: VARCHAR
    opponent: VARCHAR the agent shown second, as B
    opponent_trial_id: VARCHAR
    winner: VARCHAR the verdict in this order, `A`, `B` or `tie`; NULL if a trial failed or the verdict is unusable
    reasoning: VARCHAR the judge's, or why its verdict is unusable
    value: DOUBLE what `agent` gets from both orders, 1, 0.5 or 0; NULL if a verdict is unusable
scoring_calls:
  about: The judge calls that each scoring used, whether it paid for them or not.
  columns:
    scoring_id: VARCHAR
    trial_id: VARCHAR
    run_id: VARCHAR
    metric: VARCHAR
    model: VARCHAR
    thread: VARCHAR as in `calls`
label_history:
  about: The judges' labels as every scoring found them.
  columns:
    scoring_id: VARCHAR
    trial_id: VARCHAR NULL unless the label is a trial's
    run_id: VARCHAR
    agent: VARCHAR
    scenario_id: VARCHAR
    repeat: INTEGER
    metric: VARCHAR
    line: INTEGER in the labels file
    status: VARCHAR `trial`; `output` if it brings its own; `lapsed` if the trial's has changed; or `unmatched`
    label: DOUBLE
    judge: DOUBLE the judge's score
finding_history:
  about: The audit's findings for every scoring.
  columns:
    scoring_id: VARCHAR
    run_id: VARCHAR
    rank: INTEGER worst first
    code: VARCHAR
    severity: VARCHAR `warning` or `note`
    metric: VARCHAR
    also: JSON other metrics that the same cause bears on
    agent: VARCHAR
    message: VARCHAR
    trials: JSON ids of up to 20 trials that show it
    allowed: VARCHAR the reason given under `allow`
    effect: JSON `agent`, its `reported` and `corrected` mean, and the corrected `verdict`, which is on the agent or else on `verdict_for`
    scenarios: JSON ids of the scenarios at fault
finding_trials:
  about: Every trial that shows a finding.
  columns:
    scoring_id: VARCHAR
    run_id: VARCHAR
    rank: INTEGER the finding's
    trial_id: VARCHAR
    corrected: DOUBLE what it should have scored; NULL if that is not known
    output: JSON the changed output that got that score, if there was one
scoring_log:
  about: Scorings as stored. Query `scorings` for their expected values too.
  columns:
    scoring_id: VARCHAR
    run_id: VARCHAR
    scored_at: TIMESTAMP
    metrics: JSON each metric's definition, with the range and rules that applied
    compare: JSON
    gates: JSON
    expected_fields: JSON
    not_probed: JSON metrics that the audit could not try on made-up outputs
result_cache:
  about: Each scoring's statistics, kept so that reports are quick. Its layout may change; use the JSON report.
  columns:
    scoring_id: VARCHAR
    run_id: VARCHAR
    made_by: VARCHAR a hash of the version of evalspec; any other ignores the row
    whole: JSON
    slices: JSON NULL if there are too many
calls:
  about: One row per model call. The columns of `call_log`, with `request` in place of `messages` and `options`.
  view: |
    select * exclude (messages, options),
      ('{"messages":[' || string_agg(array_slice(messages::varchar, 2, -2), ',') over (
         partition by run_id, trial_id, thread order by turn rows unbounded preceding
       ) || '],' || substr(options::varchar, 2))::json as request
    from call_log
latest_scorings:
  about: The `run_id` and `scoring_id` of each run's latest scoring.
  view: select run_id, arg_max(scoring_id, scored_at) as scoring_id from scoring_log group by run_id
scores:
  about: The latest scoring of each run. The columns of `score_history`, less `scoring_id`.
  view: |
    select * exclude (scoring_id) from score_history
    where scoring_id in (select scoring_id from latest_scorings)
matches:
  about: The matches of each run's latest scoring. The columns of `match_history`, less `scoring_id`.
  view: |
    select * exclude (scoring_id) from match_history
    where scoring_id in (select scoring_id from latest_scorings)
labels:
  about: The labels of each run's latest scoring. The columns of `label_history`, less `scoring_id`.
  view: |
    select * exclude (scoring_id) from label_history
    where scoring_id in (select scoring_id from latest_scorings)
findings:
  about: The findings of each run's latest scoring. The columns of `finding_history`, less `scoring_id`.
  view: |
    select * exclude (scoring_id) from finding_history
    where scoring_id in (select scoring_id from latest_scorings)
scored_scenarios:
  about: The scenarios as each scoring saw them, with `scoring_id`, `run_id`, `scenario_id` and `data`.
  view: |
    select scoring_id, run_id, scenario_id, coalesce(changed.data, scenarios.data) as data
    from scoring_log join scenarios using (run_id)
    left join scenario_changes as changed using (scoring_id, run_id, scenario_id)
scorings:
  about: One row per scoring. The columns of `scoring_log`, and `expected`, the expected values by scenario id.
  view: |
    select * from scoring_log left join (
      select scoring_id, json_group_object(scenario_id, fields) as expected
      from (
        select scoring_id, scenario_id, json_group_object(field, json_extract(data, '/' || field)) as fields
        from scored_scenarios
        join (select scoring_id, unnest(expected_fields::varchar[]) as field from scoring_log) using (scoring_id)
        group by all
      ) group by all
    ) using (scoring_id)

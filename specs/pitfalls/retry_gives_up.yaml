# The synthesizer is sent back once, fills one gap, and its incomplete report is then scored as if
# it had been accepted. Caught by `unconverged`.
scenarios: data/decisions.jsonl
vars: {domains: [Growth, Risk, Legal, Customer]}
schemas:
  review:
    type: object
    properties:
      domains: {type: array, items: {enum: [Growth, Risk, Legal, Customer]}}
    required: [domains]
agents:
  synthesizer:
    python: agents:revise
    request: {decision: "{{ scenario.decision }}", rejected: "{{ input.rejected }}"}
    output: review
  council:
    steps:
      - name: synthesis
        agent: synthesizer
        with: {rejected: "{{ rejected }}"}
        retry:
          attempts: 2
          problems: "{{ vars.domains | difference(output.domains) }}"
metrics:
  attempts:
    sql: select trial_id, attempts as value from steps where name = 'synthesis'
    better: neither
compare: {agents: [council]}

# Fixed: there are enough attempts to fill every gap.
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
          attempts: 4
          problems: "{{ vars.domains | difference(output.domains) }}"
metrics:
  attempts:
    sql: select trial_id, attempts as value from steps where name = 'synthesis'
    better: neither
compare: {agents: [council]}

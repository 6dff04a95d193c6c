description: >-
  Do five specialists, who review a business decision alone and then cross-examine one another,
  write a more complete report than one call to the same model? Every score is a count; none
  says whether a finding is true.

vars:
  domains:   # the schemas list these names too
    Growth: revenue, market position, cost against return, and the price of not acting
    Risk: what can fail in operations, finance or security, and whether it can be undone
    Legal: contracts, regulation, privacy, employment law and intellectual property
    TechDebt: architecture, maintenance, migrations and the load on engineers
    Customer: trust, friction, support and churn
  high_severity: 8

models:
  default: {model: openai/gpt-5.4, params: {max_tokens: 3000}}

prompts:
  one_call: {file: ../prompts/council/one_call.j2}
  opening: {file: ../prompts/council/opening.j2}
  cross_examination: {file: ../prompts/council/cross_examination.j2}
  synthesis: {file: ../prompts/council/synthesis.j2}

schemas:
  opening: {file: schemas/opening.yaml}
  rebuttal: {file: schemas/rebuttal.yaml}
  report: {file: schemas/report.yaml}

agents:
  # Both sides write the same report, from the same instructions, with the same cap on findings.
  one_call: {prompt: one_call, output: report}
  specialist: {prompt: opening, output: opening}
  examiner: {prompt: cross_examination, output: rebuttal}
  synthesizer: {prompt: synthesis, output: report}
  council:
    steps:
      - name: opening
        agent: specialist
        each: "{{ vars.domains }}"
        min_ok: 4
        with: {domain: "{{ key }}", mandate: "{{ item }}"}
      - name: cross_examination
        agent: examiner
        each: "{{ vars.domains }}"
        when: "{{ steps.opening[key] is not none }}"
        min_ok: 3
        with:
          domain: "{{ key }}"
          mandate: "{{ item }}"
          colleagues: "{{ vars.domains | difference([key]) }}"
          openings: "{{ steps.opening }}"
      - name: synthesis
        agent: synthesizer
        with:
          openings: "{{ steps.opening }}"
          rebuttals: "{{ steps.cross_examination }}"
          dropped: "{{ problems }}"
        retry:
          attempts: 4
          # Every domain is checked, however mild its findings were.
          problems: "{{ vars.domains | difference(output.findings | pluck('domain')) }}"

scenarios: data/decisions.jsonl
repeats: 3

metrics:
  domains_covered:
    description: Domains with a finding of any severity. Only the council retries to raise this.
    value: "{{ vars.domains | intersect(output.findings | pluck('domain')) | length }}"
    range: [0, 5]
    margin: 0.5
    examples:
      - output:
          findings:
            - {domain: Risk, severity: 9}
            - {domain: Risk, severity: 8}
            - {domain: Growth, severity: 1}
        expect: 2

  high_severity_findings:
    description: The model scores its own findings, so a higher count may be mere alarm.
    value: "{{ output.findings | selectattr('severity', 'ge', vars.high_severity) | list | length }}"
    range: [0, 8]
    better: neither
    examples:
      - output: {findings: [{severity: 1}, {severity: 10}, {severity: 10}]}
        expect: 2

  # Misses are counted both ways: either count alone would hide what the other side lost.
  missed_by_one_call:
    description: Domains in the council's report that the one call's report lacks.
    use: set_extra
    with: &domains_of_both
      actual: "{{ output.findings | pluck('domain') }}"
      expected: "{{ baseline.output.findings | pluck('domain') }}"
    agents: [council]
    better: neither
    examples:
      - output: &council_report {findings: [{domain: Risk}, {domain: Legal}, {domain: Customer}]}
        baseline: &one_call_trial {output: {findings: [{domain: Risk}, {domain: Growth}]}}
        expect: 2

  missed_by_council:
    description: Domains in the one call's report that the council's report lacks.
    use: set_missing
    with: *domains_of_both
    agents: [council]
    better: neither
    examples:
      - {output: *council_report, baseline: *one_call_trial, expect: 1}

  conflicts:
    description: >-
      Pairs of specialists of whom one says that it rebuts the other. One call has nobody to
      disagree with, so this describes the council and is no win over the baseline.
    use: distinct_pairs
    # Read where the specialists wrote it: no copy in the report can fall out of step.
    with: {edges: "{{ steps.cross_examination | pluck('rebuts') }}"}
    range: [0, 10]
    agents: [council]
    better: neither
    examples:
      - steps:   # a mutual rebuttal is one conflict, though its two sides share no word
          cross_examination:
            Growth: {argument: "Savings, cost, ROI.", rebuts: [Customer]}
            Customer: {argument: "Churn, friction, retention.", rebuts: [Growth]}
        expect: 1
      - steps:   # shared words, a rebuttal of oneself and a failed specialist are no conflict
          cross_examination:
            Risk: {argument: The contract is a danger., rebuts: []}
            Legal: {argument: The contract is a danger., rebuts: [Legal]}
            TechDebt: null
        expect: 0

  specialists_heard:
    description: Specialists who finished both rounds. Below 5, there were fewer to conflict.
    value: "{{ steps.cross_examination.values() | reject('none') | list | length }}"
    range: [0, 5]
    agents: [council]
    better: neither
    allow: {constant: "It is 5 on every trial unless a specialist fails."}
    examples:
      - steps: {cross_examination: {Risk: {rebuts: []}, Legal: null}}
        expect: 1

  tokens:
    value: "{{ trial.tokens }}"
    better: lower

compare:
  baseline: one_call
  agents: [one_call, council]
  primary: domains_covered
  slices: [area]

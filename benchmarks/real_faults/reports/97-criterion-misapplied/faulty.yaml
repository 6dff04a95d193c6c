vars:
  steps: [plan, write_test, edit, run_tests]
agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
scenarios: tasks.jsonl
metrics:
  process:
    use: set_f1
    with:
      actual: "{{ output }}"
      expected: "{{ vars.steps + (['check_design_system'] if 'ui' in scenario.task | lower else []) }}"

description: Does a coding agent fix more bugs when it can run the code?

models:
  default: {model: openai/gpt-5.4, params: {max_tokens: 3000}}

environments:
  project:
    sandbox:
      files: {module.py: "{{ scenario.code }}"}
      timeout: 10
    state:   # These run after the agent ends, so it never sees the tests.
      tests: [python, -c, "from module import *\n{{ scenario.tests }}\nprint('all passed')"]
      module: [cat, module.py]

prompts:
  fix: |-
    A user reports a bug in module.py: {{ scenario.report }}

    Fix it in that file, and then say in one sentence what was wrong.

agents:
  edit_only: {prompt: fix, tools: [project.read_file, project.write_file], max_turns: 10}
  with_shell: {prompt: fix, tools: [project], max_turns: 10}

scenarios: {file: data/bugs.yaml, expected: tests}

metrics:
  fixed:
    value: "{{ state.project.tests.stdout.endswith('all passed\n') }}"

compare: {baseline: edit_only, agents: [edit_only, with_shell]}

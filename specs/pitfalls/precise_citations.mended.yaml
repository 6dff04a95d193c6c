# Fixed: the resolver takes the line off before it looks for the file.
scenarios: data/files.jsonl
vars: {repository: [app.py, cli.py, models.py, routes.py]}
agents:
  vague:
    python: agents:cite
    request: {files: "{{ scenario.files }}", style: vague}
  precise:
    python: agents:cite
    request: {files: "{{ scenario.files }}", style: precise}
metrics:
  grounding:
    use: set_precision
    with:
      actual: "{{ output.citations | map('regex_findall', '^[^:]+') | flatten }}"
      expected: "{{ vars.repository }}"
    reference: {citations: ["app.py:12", cli.py]}
compare: {agents: [vague, precise]}

# The resolver looks up `app.py:12` as a file name, so the agent that also gives the line seems to
# make everything up. Caught by `reference-fails`.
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
      actual: "{{ output.citations }}"
      expected: "{{ vars.repository }}"
    reference: {citations: ["app.py:12", cli.py]}
compare: {agents: [vague, precise]}

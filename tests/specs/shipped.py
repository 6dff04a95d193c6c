"""Copies of the shipped specs, pointed at the scripted provider."""

import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Shipped:
    def __init__(self, project, name):
        for folder in ("specs", "prompts"):
            shutil.copytree(ROOT / folder, project.folder / folder)
        self.project, self.path = project, f"specs/{name}.yaml"
        self.flags = ["--model", "openai/scripted", "--api-base", project.provider.url]

    def run(self, *flags):
        return self.project.run(*self.flags, *flags, spec=self.path)

    def edit(self, old, new, file=None):
        path = self.project.folder / (file or self.path)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


def means(report, agent):
    return {name: metric["mean"] for name, metric in report["agents"][agent]["metrics"].items()}


def codes(report):
    """Each finding's code with each metric that it bears on."""
    findings = report["findings"]
    return {(f["code"], metric) for f in findings for metric in [f["metric"], *f["also"]]}

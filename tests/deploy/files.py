"""The deployment's files, and the programs that read them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import yaml

from devtools.servers import MissingProgramError

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def rules():
    return [rule for group in read_yaml("prometheus/rules.yml")["groups"] for rule in group["rules"]]


def manifests():
    names = read_yaml("kubernetes/kustomization.yaml")["resources"]
    return [each for name in names for each in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def promtool(*arguments):
    if not shutil.which("promtool"):
        raise MissingProgramError("Install promtool. On Debian or Ubuntu: apt install prometheus")
    return run("promtool", *arguments)


def compose_services(**variables):
    """As Compose resolves them, which needs no Docker engine. The caller's own variables and .env stay out."""
    environment = {name: os.environ[name] for name in ("PATH", "HOME")} | variables
    for compose in (["docker", "compose"], ["docker-compose"]):
        usage = shutil.which(compose[0]) and subprocess.run([*compose, "config", "--help"], capture_output=True).stdout
        if usage and b"--format" in usage:  # Neither Docker without the plugin nor Compose 1 has it.
            text = run(*compose, "--env-file", os.devnull, "config", "--format", "json", cwd=ROOT, env=environment)
            return json.loads(text.replace("$$", "$"))["services"]
    raise MissingProgramError("Install Docker Compose 2 or later: Docker's plugin, or docker-compose from conda-forge")

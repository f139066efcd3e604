"""Runs real coding agents against a server with a scripted engine, and prints the shapes of their requests.

    npm install --prefix FOLDER @openai/codex @anthropic-ai/claude-code
    python -m tests.clients.capture_agents FOLDER > tests/clients/agent-requests.jsonl

It needs root, because it moves into a network namespace with no route out. Each agent gets an empty environment and
home folder, and must do what the script asks. The agents' prompts are their makers' texts, so those are left out.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from truecast.api import answers

PATCH = "*** Begin Patch\n*** Add File: made.txt\n+hello\n*** End Patch\n"
SCRIPT = 'await tools.exec_command({cmd: "echo hello > made.txt"})'
_LONGEST_KEPT = 40
_TEXTS = {"description", "text", "instructions", "content", "output", "title", "user_id", "file_path"}


def call(name, **arguments):
    return f'<call name="{name}">{json.dumps(arguments)}</call>'


def shape(value, key=""):
    """The value without its prose. A tool's grammar becomes one of our own."""
    if isinstance(value, dict):
        return {name: shape(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [shape(item, key) for item in value]
    if key == "definition":
        return 'start: "+" /[a-z]+/'
    is_prose = isinstance(value, str) and (key in _TEXTS or (len(value) > _LONGEST_KEPT and key != "pattern"))
    return ("{}" if key == "arguments" else "Text.") if is_prose else value


def agents(folder, url, home):
    """For each: its name, its command, its variables, and the turns of a model that makes it write made.txt."""
    provider = f'model_providers.local={{name="local",base_url="{url}/v1",wire_api="responses"}}'
    codex = [folder / "node_modules/.bin/codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
    codex += ["-c", provider, "-c", "model_provider=local"]
    command = call("exec_command", cmd="echo hello > made.txt")
    yield "codex", [*codex, "--model", "orders", "Do it."], {}, [command, "Done."]
    # Under the name of a model that it knows, it edits through a tool with a grammar.
    yield "codex-patch", [*codex, "--model", "gpt-5.5", "Do it."], {}, [call("apply_patch", input=PATCH), "Done."]
    # Under the names of its newest models, it lists its tools in the input.
    yield "codex-newest", [*codex, "--model", "gpt-6.3-astra", "Do it."], {}, [call("exec", input=SCRIPT), "Done."]
    claude = [next(folder.glob("node_modules/@anthropic-ai/claude-code-*/claude")), "--model", "orders"]
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "unused",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    write = call("Write", file_path=f"{home}/made.txt", content="hello\n")
    yield "claude-code", [*claude, "--allowedTools=Write", "--print", "Do it."], variables, [write, "Done."]


def capture(folder):
    bodies, parse = [], answers.parse
    answers.parse = lambda raw, *others: bodies.append(json.loads(raw)) or parse(raw, *others)
    spec = {
        "model": str(model_folder()),
        "servedNames": ["gpt-5.5", "gpt-6.3-astra"],
        "tuning": {"contextLength": 200_000},
    }
    with ThreadedServer(spec) as server, tempfile.TemporaryDirectory() as parent:
        home = Path(parent) / "home"
        for name, command, variables, turns in agents(folder, server.url, home):
            home.mkdir()
            server.engine.reset()
            server.engine.answers_after_thinking(*turns)
            environment = {"HOME": str(home), "PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true", **variables}
            subprocess.run(command, env=environment, cwd=home, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=120)
            for body in bodies:
                path = "/v1/messages" if "messages" in body else "/v1/responses"
                print(json.dumps({"client": name, "path": path, "body": shape(body)}))
            print(f"{name} wrote its file: {(home / 'made.txt').exists()}", file=sys.stderr)
            bodies.clear()
            shutil.rmtree(home)


if __name__ == "__main__":
    if "TRUECAST_IS_OFFLINE" in os.environ:
        capture(Path(sys.argv[1]).resolve())
    else:
        os.environ |= {"TRUECAST_IS_OFFLINE": "1", "TRUECAST_TEST_MODEL": str(model_folder())}
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, "-m", __spec__.name, sys.argv[1]]
        os.execvp("unshare", ["unshare", "--net", *inside])

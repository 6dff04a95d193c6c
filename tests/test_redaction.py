"""What counts as a secret, and that hiding it changes nothing that is sent or scored."""

import json
import os
import random
import string

import pytest

from evalspec import redaction
from evalspec.redaction import holds_secret, keep_variable, redact, redact_message
from evalspec.store.redacting import was_redacted
from tests.provider import calling


@pytest.fixture(autouse=True)
def no_secrets_yet(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", redaction._Secrets())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PARTITION_KEY", "customer_id"),
        ("SORT_KEY", "createdAtUtc"),
        ("PRIMARY_KEY", "address_line1"),
        ("CACHE_KEY", "build-2026-01-05"),
        ("S3_KEY", "reports/2026/summary.csv"),
        ("SSH_KEY", "/home/ann/.ssh/id_rsa"),
        ("CLOUD_CREDENTIALS", "/home/ann/account.json"),
        ("DB_PASSWORD", "marmalade"),
        ("MONKEY", "Curious George"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("JWT_SECRET", "Development"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("OPENAI_API_KEY", "not-needed"),
        ("API_KEY", "x1y2z3"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/shop"),
        ("REPOSITORY", "ssh://git@host/a.git"),
    ],
)
def test_an_ordinary_value_is_no_secret(name, value):
    keep_variable(name, value)
    assert redact(f"a {value} b") == f"a {value} b"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_KEY", "sk-very-private"),
        ("SERVICE_KEY", "9f86d081884c7d65"),
        ("SERVICE_KEY", "550e8400-e29b-41d4-a716-446655440000"),
        ("SERVICE_KEY", "my-secret-value"),
        ("STRIPE_API_KEY_2", "correct-horse"),
        ("DB_PASS", "hunter22"),
        ("DB_PWD", "Qq81kkzP0a"),
        ("GH_PAT", "ghp_a8Xk29Lq0Z"),
        ("CHAT_WEBHOOK_URL", "https://host/hooks/Xq8fk2LmZp01"),
        ("DB_PASSWORD", "correcthorsebatterystaple"),
        ("DB_PASSWORD", "$ecret-99"),
        ("SIGNING_SECRET", 'two\nlines/"é"'),
    ],
)
def test_a_credential_is_hidden_however_it_is_escaped(name, value):
    keep_variable(name, value)
    row = {value: [f"a {value}", json.dumps(value)], "n": 1}
    assert redact(row) == {"[redacted]": ["a [redacted]", '"[redacted]"'], "n": 1}
    for text in (value, json.dumps(value)):
        assert holds_secret(json.dumps({"said": text}, ensure_ascii=False))
    assert not holds_secret(json.dumps(redact(row)))


@pytest.mark.parametrize(
    "alphabet", ["0123456789abcdef", string.ascii_letters + string.digits + "-_"]
)
def test_a_random_key_is_never_taken_for_a_name(alphabet):
    draw = random.Random(0)
    assert not any(redaction._is_name("".join(draw.choices(alphabet, k=24))) for _ in range(2000))


def test_a_token_that_is_set_later_is_hidden_even_once_removed():
    redaction.keep_environment_secrets()
    os.environ["LATE_TOKEN"] = "late-4f9a1c77"
    del os.environ["LATE_TOKEN"]
    assert redact("got late-4f9a1c77") == "got [redacted]"


def test_the_password_of_a_url_in_a_variable_is_hidden_wherever_it_turns_up():
    keep_variable("DATABASE_URL", "postgres://app:Xk29%40pqL1@db/shop")
    assert redact("app:Xk29@pqL1 at db") == "app:[redacted] at db"


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("no postgres://u:SECRET@db/x", "no postgres://u:[redacted]@db/x"),
        ("redis://:p@ss1@cache:6379", "redis://:[redacted]@cache:6379"),
        ("https://ghp_a8Xk29Lq0Z@host/a.git", "https://[redacted]@host/a.git"),
        ("403 at /v1?q=a&api_key=a8Xk29Lq0Z&n=2", "403 at /v1?q=a&api_key=[redacted]&n=2"),
        ("host=db password=Hx8kq2Lm9z port=1", "host=db password=[redacted] port=1"),
        ("{'Authorization': 'Bearer a8Xk29Lq0Z'}", "{'Authorization': 'Bearer [redacted]'}"),
        ("Bearer authentication is required", None),
        ("http://host:80/a?sort_key=customer_id, ann@host", None),
        ("http://host:80?to=ann@host", None),
        ("expected postgres://user:password@host or ssh://git@host", None),
    ],
    ids=lambda text: str(text)[:12],  # pytest puts them in a variable, whose secrets are hidden
)
def test_a_message_loses_the_credentials_of_its_urls(message, shown):
    assert redact_message(message) == (shown or message)
    assert redact(message) == message


def test_the_key_in_a_connection_string_is_hidden():
    keep_variable("STORAGE", "AccountName=shop;AccountKey=Zm9vYmFyMTIzNA==;Port=1")
    assert redact("shop has Zm9vYmFyMTIzNA==") == "shop has [redacted]"


@pytest.mark.parametrize("word", ["marmalade", "hunter2"])
def test_a_plain_password_is_hidden_where_it_is_named_as_one_or_an_error_quotes_it(word):
    keep_variable("DB_PASSWORD", word)
    redaction.note_credentials(f"Login failed.\nann/{word} was refused", error=True)
    shown = ["ann/{} was refused", "DB_PASSWORD={}", "The password is '{}'.", "db://ann:{}@db"]
    for text in shown:
        assert holds_secret(json.dumps(text.format(word)))
        assert redact(text.format(word)) == text.format("[redacted]")
    row = {"DB_PASSWORD": word, "answer": word, "text": f"I like {word}."}
    assert redact(row) == row | {"DB_PASSWORD": "[redacted]"}


@pytest.mark.parametrize("start", range(2, 18))
def test_no_piece_of_a_secret_outlives_a_cut(start):
    keep_variable("SHOP_TOKEN", secret := "ZQXJKWVZQXJKWV")
    text = f"a {secret} bb {secret} c"
    cut = redaction.cut_out(text, start, start + 17, "[cut]")
    assert cut == f"{text[:start]}[cut]{text[start + 17 :]}"
    assert not set(redact(cut)) & set(secret)


SECRET = "tok-9f86d081884c"
ECHO = """
    prompts: {ask: "{{ scenario.text }}"}
    agents: {echo: {prompt: ask}}
    metrics:
      same: {use: exact_match, with: {actual: "{{ output }}", expected: "{{ scenario.text }}"}}
      spent: {value: "{{ trial.tokens }}"}
"""
SLOW = """
    import time, evalspec

    @evalspec.metric(slow=True)
    def slowly(text):
        time.sleep(0.3)  # so that later scenarios are left for the end of the run
        return "redacted" not in text
"""
TOOLS = '''
    import os

    os.environ["SHOP_TOKEN"] = "late-" + "4f9a1c77"

    def look_up():
        """Fails."""
        raise OSError(f"no postgres://u:{'HUSH' * 2}@db/x for {os.environ['SHOP_TOKEN']}")
'''


def scores(project, metric):
    """Of the latest run, by scenario."""
    latest = "run_id = (select arg_max(run_id, started_at) from runs)"
    rows = project.sql(f"from scores where metric = '{metric}' and {latest} order by scenario_id")
    return [row["status"] if row["value"] is None else row["value"] for row in rows]


def everything_written(project, *results):
    tables = ("runs", "scenarios", "trials", "calls", "tool_calls", "exchanges", "score_history")
    files = [path.read_bytes() for path in project.folder.glob("*/**/*") if path.is_file()]
    return str([[project.sql(f"from {t}") for t in tables], files, [r.output for r in results]])


def test_an_unrelated_variable_changes_no_prompt_score_or_row(project, provider, monkeypatch):
    monkeypatch.setenv("PARTITION_KEY", "customer_id")
    texts = ["group by customer_id", "[redacted]", "postgres://app:hunter22@db/x"]
    project.spec(ECHO, scenarios=[{"text": text} for text in texts])
    assert project.run()["redacted_trials"] == project.run()["redacted_trials"] == []
    assert sorted(request.prompt for request in provider.requests) == sorted(texts)
    assert scores(project, "same") == [1, 1, 1]
    assert {row["output"] for row in project.sql("from trials")} == set(texts)


def test_a_reply_with_a_secret_is_scored_whole_and_never_used_again(project, provider, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    project.spec(ECHO, scenarios=[{"text": f"use {SECRET}"}, {"text": "plain"}])
    first = project.cli("run", "spec.yaml", "--save", "out/r.html", "--save", "out/r.json")
    assert "held a secret in 1 trial" in " ".join(first.stdout.split())
    assert scores(project, "same") == [1, 1]
    for flags in ([], ["--resume"]):
        provider.requests.clear()
        project.run(*flags)
        assert [request.prompt for request in provider.requests] == [f"use {SECRET}"]
        assert scores(project, "same") == [1, 1]
    rescored = project.cli("rescore", "spec.yaml")
    assert (rescored.exit_code, scores(project, "same")) == (3, ["error", 1])
    assert "error" not in scores(project, "spent")
    assert project.sql("from scenario_changes") == []
    others = [project.cli(command, "spec.yaml") for command in ("plan", "validate")]
    assert SECRET[4:] not in everything_written(project, first, rescored, *others)


def test_a_slow_metric_scores_the_whole_reply_and_sql_does_not_score_the_rest(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    project.write("own.py", SLOW)
    metrics = {
        "whole": {"use": "slowly", "with": {"text": "{{ output }}"}},
        "size": {"sql": "select trial_id, length(output) as value from trials"},
    }
    agents = ECHO.partition("    metrics")[0]
    project.spec(agents, scenarios=[{"text": SECRET}] * 4, metrics=metrics, plugins="own.py")
    project.run(exit_code=3)
    assert (scores(project, "whole"), scores(project, "size")) == ([1] * 4, ["error"] * 4)


def test_a_tools_error_reaches_the_model_whole_and_no_file(project, provider, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "")
    project.write("shop.py", TOOLS)
    provider.answer = lambda request: (
        "Sorry." if len(request["messages"]) > 1 else calling(("look_up", {}))
    )
    project.spec("""
        prompts: {ask: Find it.}
        tools: {look_up: {python: "shop:look_up"}}
        agents: {clerk: {prompt: ask, tools: [look_up]}, direct: {python: "shop:look_up"}}
        scenarios: [{id: 1}]
        metrics: {sorry: {value: "{{ output == 'Sorry.' }}"}}
    """)
    result = project.cli("run", "spec.yaml", "--save", "out/r.html")
    told = provider.requests[-1].prompt
    assert "postgres://u:HUSHHUSH@db/x for late-4f9a1c77" in told
    written = everything_written(project, result)
    assert "HUSHHUSH" not in written and "4f9a1c77" not in written
    assert "postgres://u:[redacted]@db/x for [redacted]" in written
    assert project.cli("rescore", "spec.yaml").exit_code == 0
    assert sorted(scores(project, "sorry")) == [0, 1]


def test_a_secret_that_max_chars_cuts_in_two_reaches_no_file(project, provider, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    project.write("cut.py", "import os\ndef token(): return os.environ['SHOP_TOKEN']")
    provider.answer = lambda r: "Done." if len(r["messages"]) > 1 else calling(("token", {}))
    project.spec("""
        prompts: {ask: Find it.}
        tools: {token: {python: "cut:token", max_chars: 14}}
        agents: {clerk: {prompt: ask, tools: [token]}}
        scenarios: [{id: 1}]
    """)
    result = project.cli("run", "spec.yaml")
    assert provider.requests[-1].prompt.startswith(f"{SECRET[:14]}\n[cut")
    assert SECRET[:14] not in everything_written(project, result)


def test_a_reply_of_format_1_with_the_mark_is_whole_only_if_the_request_has_it():
    reply = {"response": {"content": "group by [redacted]"}}
    assert was_redacted(reply, {"messages": [{"content": "Which column?"}]})
    assert not was_redacted(reply, {"messages": [{"content": "Write [redacted] for names."}]})

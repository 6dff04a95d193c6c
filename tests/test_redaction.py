"""What counts as a secret, and that hiding it changes nothing that is sent or scored."""

import json
import os
import random
import string

import pytest

from evalspec import redaction
from evalspec.redaction import holds_secret, keep_variable, redact, redact_message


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
    redaction.keep_environment_secret()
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
        ("http://host:80/a?sort_key=customer_id, ann@host", None),
        ("http://host:80?to=ann@host", None),
        ("expected postgres://user:password@host or ssh://git@host", None),
    ],
)
def test_a_message_loses_the_credentials_of_its_urls(message, shown):
    assert redact_message(message) == (shown or message)
    assert redact(message) == message

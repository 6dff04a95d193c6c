"""Retries, back-off and pacing of one model, over real HTTP."""

import asyncio
import time

import pytest

from evalspec.cancellation import Cancellation
from evalspec.errors import Location, TrialError
from evalspec.providers.chat import ProviderError
from evalspec.providers.endpoint import Endpoint, pause
from evalspec.providers.throttle import Throttle
from evalspec.spec.declarations import Model
from tests.provider import Raw

REQUEST = {"messages": [{"role": "user", "content": "hello"}]}


def endpoint_of(provider, **settings):
    return Endpoint(
        Model(name="m", where=Location("spec"), folder=None, **provider.model(**settings)),
        Cancellation(),
    )


async def ask(endpoint, times):
    calls = (endpoint.chat(REQUEST) for _ in range(times))
    return await asyncio.gather(*calls, return_exceptions=True)


def ask_and_close(endpoint, times):
    async def main():
        try:
            return await ask(endpoint, times)
        finally:
            await endpoint.close()

    return asyncio.run(main())


def test_concurrency_backs_off_under_throttling_and_recovers(provider):
    endpoint, limits = endpoint_of(provider, concurrency=32, retries=30), []

    def four_at_once(request):
        limits.append(endpoint.throttle.limit)
        if provider.in_flight > 4 or endpoint.throttle.limit > 8:
            return Raw(429, "too many")
        time.sleep(0.005)
        return "fine"

    async def main():
        provider.answer = four_at_once
        replies = await ask(endpoint, 150)
        provider.answer = lambda _: "fine"
        replies += await ask(endpoint, 320)
        await endpoint.close()
        return replies

    assert {reply.content for reply in asyncio.run(main())} == {"fine"}
    assert min(limits) <= 8
    assert endpoint.retried.total() < 150
    assert endpoint.throttle.limit == 32


def test_a_burst_of_refusals_halves_the_concurrency_once():
    throttle, sent_at = Throttle(32, None, Cancellation()), time.monotonic()
    for _ in range(32):
        throttle.pushed_back(sent_at, None)
    assert throttle.limit == 16


def test_rpm_holds_with_retries_counted(provider):
    arrivals = []

    def every_third_fails(request):
        with provider.lock:
            arrivals.append(time.monotonic())
            return Raw(500, "oops") if len(arrivals) % 3 == 0 else "fine"

    provider.answer, started = every_third_fails, time.monotonic()
    ask_and_close(endpoint_of(provider, concurrency=20, rpm=3000), 20)
    assert len(arrivals) == 29
    assert all(at - started >= n * 0.02 - 0.002 for n, at in enumerate(arrivals))


def test_retry_after_holds_back_every_call_and_is_no_latency(provider):
    arrivals = []

    def first_must_wait(request):
        arrivals.append(time.monotonic())
        return Raw(429, "wait", {"Retry-After": "0.4"}) if len(arrivals) == 1 else "fine"

    provider.answer, started = first_must_wait, time.monotonic()
    replies = ask_and_close(endpoint_of(provider, concurrency=1), 3)
    assert min(arrivals[1:]) - arrivals[0] >= 0.4
    assert sum(reply.latency_s for reply in replies) <= time.monotonic() - started - 0.4


@pytest.mark.parametrize(("answer", "tries"), [(Raw(200, "<html>"), 3), (Raw(400, "no"), 1)])
def test_a_call_that_cannot_succeed_is_an_error_and_the_run_goes_on(provider, answer, tries):
    provider.answer, endpoint = lambda _: answer, endpoint_of(provider, retries=2)
    (fault,) = ask_and_close(endpoint, 1)
    assert (type(fault), len(provider.requests), endpoint.cancellation.reason) == (
        TrialError,
        tries,
        None,
    )


def test_a_provider_that_loses_every_call_stops_the_run(provider):
    provider.answer, endpoint = lambda _: Raw(500, "oops"), endpoint_of(provider, retries=0)
    ask_and_close(endpoint, 200)
    assert "HTTP 500" in endpoint.cancellation.reason
    assert len(provider.requests) < 50 + 8


def test_a_stop_ends_the_waits_and_frees_every_slot():
    async def main():
        throttle = Throttle(2, 0.001, cancellation := Cancellation())

        async def call():
            async with throttle:
                return "sent"

        calls = [asyncio.create_task(call()) for _ in range(6)]
        await calls[0]
        calls[4].cancel()
        cancellation.cancel("enough")
        return await asyncio.gather(*calls, return_exceptions=True)

    assert list(map(str, asyncio.run(main()))) == [
        "sent",
        "enough",
        "enough",
        "enough",
        "",
        "enough",
    ]


def test_the_default_retries_outlast_a_quota_counted_by_the_minute():
    model = Model(name="m", where=Location("spec"), folder=None, model="openai/m")
    refusal, tries = ProviderError("throttled", "HTTP 429"), range(1, model.retries + 1)
    assert sum(pause(model.backoff, refusal, number) for number in tries) > 60

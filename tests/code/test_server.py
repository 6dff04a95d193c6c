"""The real client against the real server."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from evalspec.code.metrics import verification_rate

HANGS = "tests/test_trouble.py::test_hangs"


def connect(variables, *options):
    command = ["-m", "evalspec.code", *options]
    server = StdioServerParameters(command=sys.executable, args=command, env=variables)
    return Client(server, read_timeout_seconds=120)


async def until(condition, seconds=120):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.05)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def test_one_server_serves_several_sources_and_its_results_verify_claims(
    shop, offline_pip, tmp_path
):
    (tmp_path / "other.py").write_text("class Cart: ...")
    test = "tests/test_shop.py::test_fails"

    async def main():
        async with connect(offline_pip) as client:

            async def call(tool, source=shop, **arguments):
                return await client.call_tool(tool, {"source": str(source), **arguments})

            tools = (await client.list_tools()).tools
            assert {tool.name: list(tool.input_schema["properties"]) for tool in tools} == {
                "map_repository": ["source", "path"],
                "find_definition": ["source", "name"],
                "find_references": ["source", "name"],
                "read_file": ["source", "path", "start_line", "end_line"],
                "run_test": ["source", "test"],
            }
            for result, expected in [
                (await call("map_repository"), "src/shop/cart.py"),
                (await call("find_definition", name="Cart"), "src/shop/cart.py:8"),
                (await call("find_definition", tmp_path, name="Cart"), "other.py:1"),
                (await call("find_references", name="Container"), "class Cart(Container)"),
                (await call("read_file", path="src/shop/prices.py", start_line=3), "3 TAX_RATE"),
            ]:
                assert not result.is_error
                assert expected in result.content[0].text
            refusal = await call("read_file", path="link.py")
            assert refusal.is_error
            assert "outside the source" in refusal.content[0].text
            return await call("run_test", test=test)

    ran = asyncio.run(main())
    calls = [{"tool": "run_test", "result": ran.structured_content, "is_error": ran.is_error}]
    claims = [{"text": "x", "verdict": verdict, "test": test} for verdict in ("refuted", True)]
    assert [c["verified"] for c in verification_rate(claims, calls).detail["claims"]] == [
        True,
        False,
    ]


def test_the_source_option_fixes_and_confines_the_folder(shop):
    async def main():
        async with connect({}, "--source", str(shop)) as client:
            assert not (await client.call_tool("read_file", {"path": "backend.py"})).is_error
            for source in ("..", "up", str(shop.parent)):
                result = await client.call_tool(
                    "read_file", {"source": source, "path": "outside.py"}
                )
                assert "outside the folder" in result.content[0].text

    asyncio.run(main())


@pytest.mark.parametrize("ending", ["limit", "cancel", "close", signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_a_test(shop, offline_pip, ending):
    record = shop.parent / "pids"
    record.unlink(missing_ok=True)

    async def main():
        async with connect(
            offline_pip, "--test-seconds", "4" if ending == "limit" else "99"
        ) as client:
            call = asyncio.create_task(
                client.call_tool("run_test", {"source": str(shop), "test": HANGS})
            )
            await until(lambda: record.exists() and record.read_text())
            *pids, server, folder = record.read_text().split(maxsplit=3)
            assert all(map(is_alive, pids))
            if ending == "limit":
                assert (await call).structured_content["outcome"] == "timed_out"
            elif ending == "cancel":
                call.cancel()
            elif ending != "close":
                os.kill(int(server), ending)
            if ending != "close":
                await until(lambda: not any(map(is_alive, pids)), 10)
        await until(lambda: not any(map(is_alive, pids)), 10)
        await asyncio.gather(call, return_exceptions=True)
        return Path(folder).parent

    scratch = asyncio.run(main())
    if ending == signal.SIGKILL:
        shutil.rmtree(scratch)
    assert not scratch.exists()

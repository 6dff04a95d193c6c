"""Runs code and then its tests, inside a sandbox. Only reaching the end prints the token.

It is a script for the system's Python, which may be old.
"""

import json
import linecache
import os
import sys
import traceback
import types


def execute(source: str, file: str, namespace: "dict[str, object]") -> None:
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    exec(compile(source, file, "exec", dont_inherit=True), namespace)


def run_defined(test: object) -> None:
    """A test function, or a class of them in the style of unittest or pytest."""
    unittest = sys.modules.get("unittest")
    if not isinstance(test, type):
        result = test()  # type: ignore[operator]
        if isinstance(result, types.CoroutineType):
            __import__("asyncio").run(result)
    elif unittest and issubclass(test, unittest.TestCase):
        result = unittest.TestResult()
        unittest.defaultTestLoader.loadTestsFromTestCase(test).run(result)
        for case, said in result.failures + result.errors:
            raise AssertionError(f"{case}\n{said}")
    else:
        for name in dir(test):
            if name.startswith("test"):
                method = getattr(instance := test(), name)
                if setup := getattr(instance, "setup_method", None):
                    setup(*[method][: setup.__code__.co_argcount - 1])
                run_defined(method)


def main() -> None:
    given = json.load(sys.stdin)
    verdict, write, leave = os.dup(1), os.write, os._exit
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    module = sys.modules["solution"] = types.ModuleType("solution")
    try:
        execute(given["code"], "solution.py", vars(module))
        if "unittest" in given["tests"]:  # its `main` would exit, as cheating code does
            vars(__import__("unittest"))["main"] = lambda *_, **__: None
        module.__name__, sys.modules["__main__"] = "__main__", module
        execute(given["tests"], "tests.py", vars(module))
        for name in given["defined"]:
            run_defined(vars(module)[name])
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        innermost = traceback.extract_tb(frames)[-1:]
        if isinstance(error, ModuleNotFoundError) and innermost and innermost[0][0] == "tests.py":
            write(verdict, f"{given['token']}{error.name}".encode())  # no fault of the code's
        traceback.print_exception(type(error), error, frames, limit=-5)
        sys.stderr.flush()
        leave(1)
    write(verdict, given["token"].encode())
    leave(0)


if __name__ == "__main__":
    main()

"""Options and fixtures that every tier of tests shares."""


def pytest_addoption(parser):
    parser.addoption(
        "--update-golden", action="store_true", help="write the files in tests/golden from today's output"
    )

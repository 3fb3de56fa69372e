def pytest_configure(config):
    # Loading a spec raises the recursion limit on purpose.
    config.addinivalue_line("filterwarnings", "ignore:The recursion limit will not be reset")

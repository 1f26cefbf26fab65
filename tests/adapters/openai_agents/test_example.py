import runpy
from pathlib import Path


def test_the_example_pays_once(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "openai_agent.py"), run_name="__main__")
    paid = "Billing pays 4800 cents to cust-7 for order 1842."
    assert capsys.readouterr().out.splitlines() == ["The run waits at: refund", paid, *["The agent says: Done."] * 2]

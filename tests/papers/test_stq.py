import pandas as pd
import pytest

from experiments.check_reference import LIMIT, TABLES, z_scores
from tests.helpers import SEEDS, command

AUTHORS = list(pd.read_csv(TABLES / "stq_authors_program.csv").itertuples())
STUDY = list(pd.read_csv(TABLES / "stq_study.csv").itertuples())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_spread_of_cells_agrees_with_both_tables(seed):
    for row in AUTHORS[seed::7] + STUDY[seed::13] + STUDY[-2:]:
        scores = z_scores(row, lives=2000, seed=seed)
        assert max(map(abs, scores.values())) < LIMIT, (row, scores)


@pytest.mark.slow
def test_the_command_writes_the_figures_and_the_same_numbers_twice(tmp_path):
    for folder in ("a", "b"):
        done = command("reproduce", "stq", "--out", tmp_path / folder, "--lives", 30)
        assert done.returncode == 0, done.stderr
    assert "STQ 50-800 greedy" in done.stdout
    assert "100%" in done.stderr
    for suffix in ("png", "pdf"):
        assert len(list((tmp_path / "a").glob(f"stq_figure[2-7]_*.{suffix}"))) == 6
    assert (tmp_path / "a/stq.csv").read_bytes() == (tmp_path / "b/stq.csv").read_bytes()
    table = pd.read_csv(tmp_path / "a/stq.csv")
    assert len(table) == 63
    has_interval = table.eval("final_budget_low <= final_budget_mean <= final_budget_high")
    assert (has_interval == (table.survival_rate > 0)).all()

import csv
import io

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gele_ray.report.formats import to_csv, to_latex, to_markdown, to_terminal
from gele_ray.report.table import Column, Table
from gele_ray.results.score import Score


def table(name):
    rows = [[name, Score(91.25, 0.349, 4, 5)], ["other", None]]
    return Table("Caption.", [Column("Model"), Column("ours", "AG", right=True)], rows, ["Note."])


@given(st.text("ab |*_`[]()<>&#\\~!$", min_size=1).map(lambda text: f"x{text}x"))
def test_a_name_stays_text_in_markdown(name):
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(to_markdown(table(name)))
    )
    cell = next(tokens[i + 1] for i, token in enumerate(tokens) if token.type == "td_open")
    assert [(child.type, child.content) for child in cell.children] == [("text", name)]


def test_a_name_is_no_formula_in_csv_and_no_command_elsewhere():
    rows = list(csv.reader(io.StringIO(to_csv(table("=1+1")))))
    assert rows[1][:4] == ["'=1+1", "91.2", "0.3", "4"]
    assert r"R\&D\_50\% \textbackslash{}input" in to_latex(table(r"R&D_50% \input"), "x")
    assert "\x1b" not in to_terminal(table("\x1b[2J"))

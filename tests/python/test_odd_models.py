"""Models that no exporter writes. Each gives the right answer or a message."""

from graphs import Graph



def test_a_name_is_quoted_on_one_line(tmp_path):
    g = Graph(tmp_path)
    g.check_refused(getattr(g, "Two\nlines")(g.input(1)), r"does not support Two\x0alines")

"""Text from a cluster must not drive the terminal or forge a line."""

from helmhold.alerts.alert import Alert, Choice
from helmhold.alerts.console import render_alert
from helmhold.cli.output import print_table
from helmhold.model.decision import Answer
from tests.support.table import situations

TEXTS = situations(
    ("text", "shown"),
    {
        "an escape sequence": ("a\x1b[2Jb", r"a\x1b[2Jb"),
        "a new line": ("a\n==b", r"a\n==b"),
        "a carriage return": ("a\rb", r"a\rb"),
        "a right-to-left override": ("a\u202eb", r"a\u202eb"),
        "half a surrogate pair": ("a\ud800b", r"a\ud800b"),
        "other alphabets": ("données-数据", "données-数据"),
    },
)


@TEXTS
def test_every_part_of_an_alert_is_escaped(text, shown):
    lines = render_alert(Alert(text, text, (("Who", text),), (Choice(Answer.APPROVE, text, text),))).split("\n")
    assert lines == [f"== {shown}", f"   {shown}", f"   Who       {shown}", f"   Way out   {shown}  # {shown}"]


@TEXTS
def test_a_table_is_escaped(capsys, text, shown):
    print_table(("WHO",), [(text,)])
    assert capsys.readouterr().out == f"WHO\n{shown}\n"


def test_wrapping_never_splits_a_name_or_a_command():
    name, command = "long-name-" * 15, "helmhold approve " + "x" * 100
    text = render_alert(Alert("t", "h", (("What", f"about {name}"),), (Choice(Answer.APPROVE, "Go", command),)))
    assert name in text
    assert command in text

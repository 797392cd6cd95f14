"""Whoever presses Migrate for a renamed HelmRelease is shown which release gets the data."""

from helmhold.model.decision import Answer
from helmhold.model.migration import Destination, Twin
from tests.alerts.slack.desk import manager, pruned, rewritten


def renamed(old, new):
    to = Destination(name=new, namespace="shop", storage_namespace="shop")
    return rewritten(pruned(old), {"twin": Twin(manager=manager(new), to=to)})


def test_each_button_names_the_release_that_gets_the_data_and_none_answers_for_both(desk, slack):
    desk.report(renamed("db", "orders"), renamed("cache", "sessions"))
    (message,) = slack.messages
    buttons = [each for each in message.buttons if each["action_id"] == Answer.MIGRATE]
    labels = [each["text"]["text"] for each in buttons]
    assert labels == ["Migrate: give the data to shop/sessions", "Migrate: give the data to shop/orders"]
    assert all(each["confirm"]["text"]["text"].startswith(each["text"]["text"]) for each in buttons)

"""`feature_list.json`: features without ids, the most important first."""

from swarm.planning.importing.record import Record
from swarm.planning.importing.source import Item, Source, labelled, paragraphs, ranked


def read(features: list[Record]) -> Source:
    return Source("feature-list", ranked(map(_item, features)))


def _item(feature: Record) -> Item:
    return Item(
        feature.place,
        feature.required("description"),
        id=feature.text("id"),
        body=paragraphs(feature.text("name"), labelled("Category", feature.text("category"))),
        acceptance=feature.criteria("steps"),
        state="done" if feature.flag("passes") else "",
        needs=feature.ids("depends_on", "dependencies"),
    )

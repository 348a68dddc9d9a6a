"""Whether features that are extracted today can be compared with a run's.

A better detector, decoder or frame rate changes the output a little, but the features keep their
meaning. Another extractor, model file or extractor option gives another feature space.
"""

from collections.abc import Mapping
from typing import Any

from avreid.modality import MODALITIES


def space_change(then: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """A sentence on the first change of feature space between two `FeatureStore.descriptions`."""
    for modality in MODALITIES:
        old, new = _space(then[modality]), _space(now[modality])
        # An option that only one version of the plugin has is no difference.
        for key in (key for key in old if old[key] != new.get(key, old[key])):
            return (
                f"This run was fitted with the {modality} extractor {old['name']}, {key}"
                f" {old[key]}; now it would be {new[key]}."
            )
    return None


def _space(description: Mapping[str, Any]) -> dict[str, Any]:
    extractor = description["extractor"]
    return {
        "name": extractor["name"],
        "feature space": extractor.get("feature_space", extractor.get("version")),
        "models": extractor.get("models", []),
        # Another detector may frame another part of the person.
        "detector": description.get("detector", {}).get("name"),
        **{f"option {key}": value for key, value in extractor.get("options", {}).items()},
    }

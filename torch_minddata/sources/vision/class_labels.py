"""The mapping between class names and integer labels."""

from collections.abc import Iterable, Mapping

from ...core.arguments import validate_integer

_MAX_LABEL = 1 << 24


def assign_class_labels(
    class_names: Iterable[str], class_indexing: Mapping[str, int] | None
) -> tuple[dict[str, int], list[str]]:
    """Return the label of each class name, and the class name of each label.

    The labels are those in `class_indexing`, or else the indices of the sorted, distinct `class_names`. A label that
    several classes share has the first one's name, and an unused label has the name "".
    """
    if class_indexing is None:
        classes = sorted(set(class_names))
        return {name: label for label, name in enumerate(classes)}, classes
    if not isinstance(class_indexing, Mapping):
        raise TypeError(f"class_indexing must map names to labels, not {class_indexing!r:.60}")
    label_by_name = {
        name: validate_integer(f"the label of {name!r}", label, 0, _MAX_LABEL) for name, label in class_indexing.items()
    }
    name_by_label = {label: name for name, label in reversed(label_by_name.items())}
    label_count = max(name_by_label, default=-1) + 1
    return label_by_name, [name_by_label.get(label, "") for label in range(label_count)]

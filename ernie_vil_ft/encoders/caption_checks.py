"""Checks what the tokenizer does to captions and class prompts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Excerpt, message, some
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.encoders.base import Encoder

_SHOWN_TEXTS = 3
_SHOWN_CHARACTERS = 40
_RENAME_CLASSES = message(
    "rename-classes-in-chinese",
    "give them distinct Chinese names in a file of folder,name rows, and convert again with --class-names FILE.",
)


def check_captions(
    encoder: Encoder, captions: Sequence[str], classes: Sequence[ClassPrompts], diagnostics: Diagnostics
) -> None:
    """Warn of captions that are cut or hold unknown tokens, and of classes that become the same tokens."""
    too_long = [caption for caption in captions if len(encoder.all_tokens(caption)) > encoder.text_length]
    if too_long:
        diagnostics.warning(
            "texts-cut",
            "{count:,} of {total:,} texts are cut to {limit:,} tokens: {texts}. That is all that the model holds, "
            "or the --max_seq_len that it is trained with. The longest has {longest:,}.",
            count=len(too_long),
            total=len(captions),
            limit=encoder.text_length,
            texts=_quoted(too_long),
            longest=max(len(encoder.all_tokens(caption)) for caption in too_long),
        )
    with_unknown_tokens = [caption for caption in captions if encoder.unknown_token in encoder.tokens(caption)]
    if with_unknown_tokens:
        diagnostics.warning(
            "unknown-tokens",
            "{count:,} of {total:,} captions have unknown tokens ([UNK]), which the model cannot read: {captions}. "
            "Reword them; for classes, convert with --class-names.",
            count=len(with_unknown_tokens),
            total=len(captions),
            captions=_quoted(with_unknown_tokens),
        )
    for labels in _classes_with_same_tokens(encoder, classes):
        diagnostics.warning(
            "classes-with-same-tokens",
            "The classes {labels} become the same tokens, so the model cannot tell them apart. "
            "Give them other names: convert with --class-names.",
            labels=some(labels),
        )


def require_readable(
    encoder: Encoder, token_texts: Mapping[int, str], captions: Sequence[str], classes: Sequence[ClassPrompts]
) -> None:
    """Raise InputError for text that must not be trained on. `token_texts` is the vocabulary, by id."""
    diagnostics = Diagnostics()
    unreadable_classes = [one for one in classes if _is_unreadable(one.name, encoder, token_texts)]
    if unreadable_classes:
        diagnostics.error(
            "class-names-unreadable",
            "The model cannot read most of these class names, which its vocabulary lacks: {names}.",
            fix=_RENAME_CLASSES,
            names=some(one.name for one in unreadable_classes),
        )
    other_classes = [one for one in classes if one not in unreadable_classes]
    for labels in _classes_with_same_tokens(encoder, other_classes):
        diagnostics.error(
            "classes-read-alike",
            "The classes {labels} become the same tokens, so the model cannot learn to tell them apart.",
            fix=_RENAME_CLASSES,
            detail="Only the first {limit:,} tokens are read, which --max_seq_len sets.",
            labels=some(labels),
            limit=encoder.text_length,
        )
    reported = {prompt for one in unreadable_classes for prompt in one.prompts}
    unreadable = [text for text in captions if text not in reported and _is_unreadable(text, encoder, token_texts)]
    if unreadable:
        diagnostics.error(
            "captions-unreadable",
            "The model's vocabulary lacks most of {count:,} of {total:,} training captions: {captions}.",
            fix="translate or remove them, in the source or in --template, and convert again. "
            "With --json, this problem lists them all.",
            count=len(unreadable),
            total=len(captions),
            captions=_quoted(unreadable),
            unreadable=some(unreadable, limit=len(unreadable)),
        )
    diagnostics.raise_problems()


def _is_unreadable(text: str, encoder: Encoder, token_texts: Mapping[int, str]) -> bool:
    """Whether most of its letters and digits are lost, or it has only unknown symbols.

    Tokens would be the wrong thing to count: a whole sentence may become one [UNK].
    """
    ids = encoder.all_tokens(text)[1:-1]
    if encoder.unknown_token not in ids:
        return False
    read = sum(_letters_in(token_texts.get(token, "")) for token in ids if token != encoder.unknown_token)
    return read == 0 or 2 * read < _letters_in(text)


def _letters_in(text: str) -> int:
    return sum(character.isalnum() for character in text)


def _classes_with_same_tokens(encoder: Encoder, classes: Sequence[ClassPrompts]) -> list[list[str]]:
    labels_by_tokens = defaultdict(list)
    for image_class in classes:
        tokens = frozenset(tuple(encoder.tokens(prompt)) for prompt in image_class.prompts)
        labels_by_tokens[tokens].append(image_class.label)
    return [labels for labels in labels_by_tokens.values() if len(labels) > 1]


def _quoted(texts: Sequence[str]) -> Excerpt:
    return some((f'"{text[:_SHOWN_CHARACTERS]}"' for text in texts), _SHOWN_TEXTS)

"""A pretrained model's tokenizer, on either API of the `tokenizers` library.

A fresh install gets release 1, but transformers holds the library below 0.24.
"""

import functools
from typing import Any

import tokenizers

from situated_jax.errors import InputError


class Tokenizer:
    """Encodes without padding or truncation, and treats "[SEP]" in a text as ordinary text."""

    def __init__(self, definition: str) -> None:
        """Parses `definition`, the text of a tokenizer.json."""
        try:
            tokenizer: Any = tokenizers.Tokenizer.from_str(definition)
            if hasattr(tokenizer, "compile"):
                tokenizer.padding = tokenizer.truncation = None
                encode = functools.partial(tokenizer.compile().encode, encode_special_tokens=True)
            else:
                tokenizer.no_padding()
                tokenizer.no_truncation()
                tokenizer.encode_special_tokens = True
                encode = tokenizer.encode
        except Exception as error:  # the library raises no specific exception class
            raise InputError(f"tokenizer.json cannot be read ({error})") from None
        self._encode = encode

    def encode(self, text: str) -> list[int]:
        """Returns the token ids of `text`, without special tokens."""
        return self._encode(text, add_special_tokens=False).ids

    def get_special_tokens(self) -> list[int]:
        """Returns the ids that enclose a text, such as those of [CLS] and [SEP]."""
        return self._encode("", add_special_tokens=True).ids

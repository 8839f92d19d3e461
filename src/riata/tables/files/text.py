"""A file's bytes as UTF-8 text, in pieces that end where a row ends."""

import codecs
import gzip
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

PIECE_BYTES = 8 << 20
_FIRST_PIECE_BYTES = 1 << 20  # small, since finding the layout reads no further
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
_LINES_IN_A_CELL = 1000


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def count(piece: bytes, character: str) -> int:
    """`bytes.count`, several times faster."""
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(character)))


def _encoding(chunk: bytes) -> str:
    import chardet

    # Digits and repeats say nothing of an encoding, and mislead: show each foreign word once.
    sample = chunk[:200_000]
    if b"\0" not in sample:
        start = max(int(np.argmax(np.frombuffer(chunk, np.uint8) > 127)) - 40, 0)
        words = re.findall(rb"[@-~\x80-\xff]+", chunk[start : start + 2_000_000])
        sample = b" ".join(dict.fromkeys(word for word in words if not word.isascii()))
    found = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise ValueError("this is not text: riata reads CSV, TSV, their .gz forms, xlsx, Parquet")
    return found


def utf8_chunks(
    path: Path, encoding: str | None, piece_bytes: int, notices: dict[str, None]
) -> Iterator[bytes]:
    """The file in UTF-8. Its encoding is found at the first bytes for which it matters."""
    decoder, size = None, min(_FIRST_PIECE_BYTES, piece_bytes)
    with gzip.open(path) if is_compressed(path) else path.open("rb") as file:
        while chunk := file.read(size) + file.readline(size):
            size = piece_bytes
            if decoder is None and (encoding or not chunk.isascii() or b"\0" in chunk[:1000]):
                chunk += file.read(_FIRST_PIECE_BYTES)
                if not encoding:
                    encoding = _encoding(chunk)
                    if not encoding.lower().startswith("utf"):
                        notices[f"read as {encoding} text (--encoding changes that)"] = None
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                yield decoder.decode(chunk, not file.peek(1)).encode() if decoder else chunk
            except UnicodeError as error:
                raise ValueError(
                    f"it is not {encoding} text throughout; name its encoding with --encoding"
                ) from error


def _end_of_rows(text: bytes) -> int:
    """Where the last whole row ends: at a line end that no quoted cell spans."""
    newline = b"\n" if b"\n" in text else b"\r"
    last = end = text.rfind(newline, 0, len(text) - (newline == b"\r")) + 1
    quotes = count(text, '"') - text.count(b'"', end) if b'"' in text else 0
    for _ in range(_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        start = text.rfind(newline, 0, end - 1) + 1
        quotes, end = quotes - text.count(b'"', start, end), start
    return last  # no cell is that long: the odd quote was an inch mark


def whole_rows(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same text with plain line ends, cut between rows."""
    rest = b""
    for chunk in chunks:
        text = rest + chunk
        end = _end_of_rows(text)
        rest = text[end:]
        if end:
            yield _plain_ends(text[:end])
    if rest:
        yield _plain_ends(rest)


def _plain_ends(text: bytes) -> bytes:
    text = text.replace(b"\0", b"") if b"\0" in text else text  # fixed-width exports pad with NUL
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text

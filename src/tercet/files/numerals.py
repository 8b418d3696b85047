"""The grammar of one written number: 1,234.5 and 1.234,5 and (12) and $40 and 168 ± 5 kg."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tercet.files.patterns import contains, extract, matches, starts_with, substitute

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_INFINITY = r"[iI]nf|[iI]nfinity|INF"
_BY_DECIMAL_MARK = {
    ".": rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d+)(?:,\d+)?|,\d+){_EXPONENT}",
}
_UNDECORATED = rf"[+-]?(?:[\d.,]+{_EXPONENT}|{_INFINITY})"
# Only a currency may stand in front: after any other word, as in "LOT 12", a number is a label.
_CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₱฿₦₴]|kr\.?|Rs\.?|Fr\.|zł|Kč|USD|EUR|GBP|JPY|CHF|CNY|RMB|CAD|AUD|NZD|INR"
    r"|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|RUB|UAH|BRL|MXN|ARS|CLP|COP|ZAR|NGN|KES|EGP|AED|SAR|ILS|KRW"
    r"|HKD|SGD|TWD|THB|IDR|MYR|PHP|VND|PKR"
)
_DIGITS = rf"\d{{1,3}}(?:[ ']\d{{3}})+(?:[.,]\d+)?|[\d.,]*\d\.?{_EXPONENT}"
_UNIT = r"[^\d\s.,()^:±<>=~-][^\d()±]{0,15}?(?:-?[123]|/100 ?\pL+)?"
_NUMERAL = (
    rf"(?P<sign>[(+-])? ?(?P<currency>{_CURRENCY})? *(?P<inner_sign>[(+-])? ?(?P<digits>{_DIGITS})"
    rf" ?\)?(?P<error> ?(?:±|\+/?-) ?[\d.,]+%?)? *"
    rf"(?:(?P<mark>[*#†‡]+)|(?P<unit>{_UNIT}))?\)?(?P<last_sign>-)?"
)
_UNCLEAR = r"^((?:\D*[^\d.,])?[1-9]\d{0,2})[.,](\d{3})([^\d.,].*|)$"
_OUTLINE = r"(?:(?P<section>\d+)\.(?P<item>[1-9]\d{0,2}))?"
_GLANCE = 100  # cells; nearly every column of measurements is told from these
_ACCOUNTING_ZERO = rf"^({_CURRENCY}) *-$|^- *({_CURRENCY})$"
# After a currency these can only be magnitudes. Alone, K may be kelvin and M molar.
_SCALES = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "bn": 1e9}
_SCALED = re.compile(rf"({_CURRENCY})({'|'.join(_SCALES)})")
_EMPTY, _NO_CELL = pa.scalar("", pa.large_string()), pa.scalar(None, pa.large_string())


def split_numerals(text: pd.Series) -> tuple[pd.Series, pd.Series, np.ndarray]:
    """Each cell's signed digits and unit, or the empty text, and whether it is annotated.

    An annotation is an error, as in 168 ± 5, or the mark of a footnote, as in 18.4*.

    >>> digits, units, _ = split_numerals(pd.Series(["($1,200)", "168 ± 5 kg", "LOT 12"]))
    >>> digits.tolist(), units.tolist()
    (['-1,200', '168', ''], ['$', 'kg', ''])
    """
    bare = matches(text, _UNDECORATED)
    digits, units = text.where(bare, ""), text.str.slice(0, 0)
    annotated, decorated = np.zeros(len(text), bool), ~bare & (text != "").to_numpy()
    if decorated.any():
        which, distinct = pd.factorize(text[decorated])
        found = _split_decorated(pd.Series(distinct))
        digits[decorated], units[decorated] = (part.array.take(which) for part in found[:2])
        annotated[decorated] = found[2][which]
    return digits, units, annotated


def _split_decorated(text: pd.Series) -> tuple[pd.Series, pd.Series, np.ndarray]:
    # Normalising would make 10² into 102.
    text = substitute(text, r"(\d)([⁰¹²³⁴-⁹])", r"\1^\2")
    text = pd.Series(pd.array(pc.utf8_normalize(pa.array(text), "NFKC"), dtype="str"))
    text = substitute(text, "[\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}]", "-")
    text = text.str.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'", regex=False)
    parts = extract(substitute(text, _ACCOUNTING_ZERO, r"\1\2 0"), _NUMERAL)

    signs = parts["sign"] + parts["inner_sign"] + parts["last_sign"]
    sound = (signs.str.len() <= 1) & (text.str.count(r"\)") == (signs == "("))
    digits = substitute(parts["digits"], "[ ']", "")
    digits = digits.mask(signs.isin(["-", "("]), "-" + digits).where(sound, "")
    which, units = pd.factorize((parts["currency"] + parts["unit"]).where(sound, ""))
    plain_units = pd.array([plain_unit(unit) for unit in units], dtype="str")
    return (
        digits,
        pd.Series(plain_units.take(which)),
        (parts["error"] + parts["mark"] != "").to_numpy(),
    )


def plain_unit(unit: str) -> str:
    """A unit as it is compared: m² is m2, and years is year."""
    return re.sub(r"(?<=[a-z]{3})s$", "", unicodedata.normalize("NFKC", unit))


def split_scale(unit: str) -> tuple[str, float]:
    """A unit without its magnitude, and that magnitude.

    >>> split_scale("k"), split_scale("$M"), split_scale("M")
    (('', 1000.0), ('$', 1000000.0), ('M', 1.0))
    """
    if scaled := _SCALED.fullmatch(unit):
        return scaled[1], _SCALES[scaled[2]]
    return ("", _SCALES["k"]) if unit == "k" else (unit, 1.0)


def are_outline_numbers(text: pd.Series) -> bool:
    """Whether the cells count on as 1.9, 1.10, 1.11 do, so that 1.10 is another label than 1.1."""
    if not (text.str.endswith(".10").any() and matches(text[:_GLANCE], _OUTLINE).all()):
        return False
    labels = text[text != ""].drop_duplicates()
    has_both = labels.isin(labels[labels.str.endswith(".1")] + "0").any()
    if not (has_both and matches(labels, _OUTLINE).all()):
        return False
    parts = extract(labels, _OUTLINE)
    highest = parts["item"].astype(int).groupby(parts["section"]).max()
    return bool(2 * len(labels) > highest.sum())


def is_currency(unit: str) -> bool:
    """Whether the unit is a currency's sign or code."""
    return re.fullmatch(_CURRENCY, unit) is not None


def find_decimal_marks(digits: pd.Series) -> set[str]:
    """The decimal marks that some cell proves: 12,5 and 1.234.567 do, 1.234 does not."""
    point, comma = (matches(digits, pattern) for pattern in _BY_DECIMAL_MARK.values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def is_ambiguous(digits: pd.Series, mark: str) -> np.ndarray:
    """Cells such as 1,234, where `mark` may separate either decimals or thousands."""
    return matches(digits, rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")


def to_values(digits: pd.Series, decimal_mark: str) -> np.ndarray:
    """The numbers, NaN where there is none. A 12,5 among decimal points can mean only one thing."""
    values = _with_mark(digits, decimal_mark)
    left = np.isnan(values) & (digits != "").to_numpy()
    if left.any():
        values = values.copy()
        values[left] = _with_mark(digits[left], _grouping_mark(decimal_mark))
    return values


def _with_mark(digits: pd.Series, decimal_mark: str) -> np.ndarray:
    sound = matches(digits, f"(?:{_BY_DECIMAL_MARK[decimal_mark]}|[+-]?(?:{_INFINITY}))")
    plain = digits.where(sound).str.replace(_grouping_mark(decimal_mark), "", regex=False)
    return to_float(plain.str.replace(",", ".", regex=False))


def _grouping_mark(decimal_mark: str) -> str:
    return "," if decimal_mark == "." else "."


def remove_ambiguity(text: pd.Series, decimal_mark: str) -> pd.Series:
    """Rewrite 1.234 and 1,234 so that no reader can mistake them, and leave other cells alone.

    >>> remove_ambiguity(pd.Series(["1.234 €", "1,234", "12,5"]), ",").tolist()
    ['1234 €', '1,2340', '12,5']
    """
    unclear = contains(text, _UNCLEAR)
    if not unclear.any():
        return text
    cells, grouping = text[unclear], _grouping_mark(decimal_mark)
    if matches(cells, r"[+-]?[\d.,]+").all():  # the same without groups, which are slow
        padded, ungrouped = cells + "0", cells.str.replace(grouping, "", regex=False)
    else:
        padded = substitute(cells, _UNCLEAR, rf"\1{decimal_mark}\20\3")
        ungrouped = substitute(cells, _UNCLEAR, r"\1\2\3")
    clear = padded.where(starts_with(cells, rf"\D*\d+[{decimal_mark}]\d"), ungrouped)
    rewritten = pc.replace_with_mask(_whole(text), pa.array(unclear), _whole(clear))
    return pd.Series(pd.array(rewritten, dtype="str"), index=text.index, name=text.name)


def _whole(text: pd.Series) -> pa.Array:
    cells = pa.array(text)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def to_float(text: pd.Series) -> np.ndarray:
    """Plain numbers as float64, NaN for an empty cell. Raises `ArrowInvalid` for anything else."""
    cells = pa.array(text)
    filled = pc.if_else(pc.equal(cells, _EMPTY), _NO_CELL, cells)
    # Arrow rounds correctly, where pandas.to_numeric can lose the last digit.
    return pc.cast(filled, pa.float64()).to_numpy(zero_copy_only=False)

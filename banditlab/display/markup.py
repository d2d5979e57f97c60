"""A table of text in Markdown or LaTeX, with every label kept as text."""

import re
from collections.abc import Callable, Iterator

import pandas as pd

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "−": "$-$",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # at the start of a row, they would join the \\
}
_GREEK = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho"
_GREEK += " varsigma sigma tau upsilon phi chi psi omega"
_LATEX |= {chr(ord("α") + i): f"$\\{name}$" for i, name in enumerate(_GREEK.split()) if name != "-"}
_PLAIN_LATEX = re.compile(r"[ -~À-ÏÑ-Ýß-ïñ-ýÿ]")


def markdown(text: pd.DataFrame, marks: pd.DataFrame) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\`*_{}\[\]<>|~$&#!]", r"\\\g<0>", " ".join(cell.split()))

    head, *body = (f"| {' | '.join(x)} |" for x in _lines(text, marks, escaped, "*{}*", "**{}**"))
    return "\n".join([head, "|---|" + "---:|" * text.shape[1], *body]) + "\n"


def latex(text: pd.DataFrame, marks: pd.DataFrame) -> str:
    """It needs no package. A letter that pdfLaTeX's own fonts lack is shown by its code."""

    def letter(sign: str) -> str:
        return _LATEX.get(sign) or (sign if _PLAIN_LATEX.match(sign) else f"U+{ord(sign):04X}")

    def escaped(cell: str) -> str:
        return "".join(map(letter, " ".join(cell.split()))).replace("--", "-{}-")

    lines = _lines(text, marks, escaped, r"\textit{{{}}}", r"\textbf{{{}}}")
    head, *body = (" & ".join(line) + r" \\" for line in lines)
    start = rf"\begin{{tabular}}{{l{'r' * text.shape[1]}}}"
    return "\n".join([start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]) + "\n"


def _lines(
    text: pd.DataFrame, marks: pd.DataFrame, escaped: Callable[[str], str], *styles: str
) -> Iterator[list[str]]:
    """A mark of 1 takes the first style, and 2 the second."""
    yield [str(text.index.name).capitalize(), *map(escaped, text.columns)]
    for label, cells, own in zip(text.index, text.to_numpy(), marks.to_numpy(), strict=True):
        styled = (
            ("{}", *styles)[mark].format(escaped(x)) for x, mark in zip(cells, own, strict=True)
        )
        yield [escaped(label), *styled]

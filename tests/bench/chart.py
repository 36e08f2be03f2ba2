"""Draws each contender's share of the core's peak, as text and as SVG."""

from collections.abc import Mapping
from html import escape

Shares = Mapping[str, Mapping[str, float]]  # by model, then by contender

_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#999999")
_LEFT, _TOP, _WIDTH, _BAR, _GAP = 130, 64, 560, 13, 12


def text_chart(shares: Shares) -> str:
    width = max(map(len, shares))
    return "\n".join(
        f"    {'' if index else model:{width}}  {name:12} {share:4.0%} {'█' * round(40 * share)}"
        for model, bars in shares.items()
        for index, (name, share) in enumerate(bars.items())
    )


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def svg_chart(shares: Shares, title: str) -> str:
    names = list(dict.fromkeys(name for bars in shares.values() for name in bars))
    colours = dict(zip(names, _COLOURS, strict=False))
    largest = max(1, *(share for bars in shares.values() for share in bars.values()))
    scale = _WIDTH / largest
    bottom = _TOP + sum(len(bars) * _BAR + _GAP for bars in shares.values())
    width, height = _LEFT + _WIDTH + 50, bottom + 24
    parts = [_box(0, 0, width, height, "white"), _text(10, 20, title)]
    for index, name in enumerate(names):
        x: float = _LEFT + 115 * index
        parts += [_box(x, 34, 11, 11, colours[name]), _text(x + 16, 44, name)]
    for quarter in range(int(4 * largest) + 1):
        x = _LEFT + scale * quarter / 4
        parts.append(_box(x, _TOP - 6, 1, bottom - _TOP, "#666" if quarter == 4 else "#ddd"))
        parts.append(_text(x, bottom + 10, f"{quarter / 4:.0%}", "middle"))
    y = _TOP
    for model, bars in shares.items():
        parts.append(_text(_LEFT - 8, y + len(bars) * _BAR / 2 + 4, model, "end"))
        for name, share in bars.items():
            parts.append(_box(_LEFT, y, scale * share, _BAR - 2, colours[name]))
            parts.append(_text(_LEFT + scale * share + 4, y + _BAR - 3, f"{share:.0%}"))
            y += _BAR
        y += _GAP
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])

"""Draws the README's chart."""

from __future__ import annotations

from pathlib import Path

from benchmarks.tables import Figures

_STYLES = {
    "taper": ("Taper", "#d9480f"),
    "openvino": ("OpenVINO", "#1971c2"),
    "onnxruntime": ("ONNX Runtime", "#74c0fc"),
    "inductor": ("Inductor", "#868e96"),
    "iree": ("IREE", "#ced4da"),
}
_LEFT, _TOP, _WIDTH, _BAR, _GAP = 130, 56, 520, 9, 10


def draw(times: Figures, path: Path) -> None:
    """For each model, how many times as fast as eager PyTorch each contender is."""
    names = [name for name in _STYLES if any(name in each for each in times.values())]
    most = max(x["eager"] / x[name] for x in times.values() for name in names if name in x)
    pitch, scale = len(names) * _BAR + _GAP, _WIDTH / most
    height = _TOP + pitch * len(times)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_LEFT}" y="18" font-size="14">Times as fast as eager PyTorch</text>',
    ]
    for i, name in enumerate(names):
        label, colour = _STYLES[name]
        x = _LEFT + 110 * i
        parts.append(f'<rect x="{x}" y="30" width="10" height="10" fill="{colour}"/>')
        parts.append(f'<text x="{x + 14}" y="39">{label}</text>')
    for row, (model, each) in enumerate(times.items()):
        top = _TOP + row * pitch
        parts.append(
            f'<text x="{_LEFT - 8}" y="{top + pitch // 2}" text-anchor="end">{model}</text>'
        )
        for i, name in enumerate(names):
            if name not in each:
                continue
            speed, y = each["eager"] / each[name], top + i * _BAR
            size = f'width="{speed * scale:.0f}" height="{_BAR - 1}"'
            parts.append(f'<rect x="{_LEFT}" y="{y}" {size} fill="{_STYLES[name][1]}"/>')
            end = _LEFT + speed * scale + 4
            parts.append(f'<text x="{end:.0f}" y="{y + 7}" font-size="9">{speed:.1f}</text>')
    parts.append(
        f'<path d="M{_LEFT + scale:.0f} {_TOP - 4}V{height}" stroke="black" stroke-dasharray="2"/>'
    )
    frame = f'width="{_LEFT + _WIDTH + 40}" height="{height}" font-family="sans-serif"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} font-size="12">'
    path.write_text("\n".join([head, *parts, "</svg>\n"]))

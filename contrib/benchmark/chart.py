"""Draws each case that had several peers as a panel of bars, in SVG."""

from html import escape

from .peers import PEERS
from .report import Result

WIDTH, BAR_LEFT, BAR_WIDTH_MAX, ROW_HEIGHT = 720, 140, 460, 22
STYLE = """text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
.page { fill: #fff } .peer { fill: #9aa4b1 } .ours { fill: #1a7f5a }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #3fb98a }
}"""


def draw(results: list[Result]) -> str:
    shapes = []
    y = 4
    for result in results:
        if "tillring" not in result.runs or len(result.runs.keys() & PEERS.keys()) < 2:
            continue
        y += ROW_HEIGHT
        shapes.append(f'<text class="title" x="12" y="{y}">{escape(result.summary)} Wall time:</text>')
        seconds = {label: usage.wall_s for label, usage in result.runs.items()}
        for label in sorted(seconds, key=seconds.__getitem__):
            y += ROW_HEIGHT
            width = BAR_WIDTH_MAX * seconds[label] / max(seconds.values())
            kind = "ours" if label == "tillring" else "peer"
            ratio = "" if label == "tillring" else f" ({seconds[label] / seconds['tillring']:.1f}x)"
            shapes += [
                f'<text x="{BAR_LEFT - 8}" y="{y}" text-anchor="end">{escape(label)}</text>',
                f'<rect class="{kind}" x="{BAR_LEFT}" y="{y - 12}" width="{width:.1f}" height="15" rx="2"/>',
                f'<text x="{BAR_LEFT + width + 6:.1f}" y="{y}">{seconds[label]:.2f} s{ratio}</text>',
            ]
        y += ROW_HEIGHT // 2
    size = f'width="{WIDTH}" height="{y + 4}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {y + 4}">'
    return "\n".join(
        [opening, f"<style>{STYLE}</style>", f'<rect class="page" {size}/>', *shapes, "</svg>\n"]
    )
